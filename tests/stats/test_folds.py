import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.core.errors import InputError
from mien.stats.prediction import assign_folds, subject_folds


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from("abc")), min_size=2), st.booleans())
def test_every_row_is_tested_once_and_no_subject_is_on_both_sides(rows, stratify):
    subjects, labels = map(np.array, zip(*rows, (99, "a"), strict=True))
    splits = subject_folds(subjects, labels=labels if stratify else None)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(subjects)))
    for train, test in splits:
        assert len(train) and len(test)
        assert not set(subjects[train]) & set(subjects[test])


@pytest.mark.parametrize("rows_each", [1, 3])
def test_classes_are_spread_evenly(rows_each):
    subjects = np.arange(20).repeat(rows_each)
    labels = subjects < 5
    fold = assign_folds(subjects, labels=labels)
    assert np.bincount(fold[labels]).tolist() == [rows_each] * 5
    assert (fold == assign_folds(subjects, labels=labels)).all()


@pytest.mark.parametrize(
    ("subjects", "cause"), [(["rex", "rex"], "two or more"), (["rex", None, "bo"], "no subject")]
)
def test_unusable_subjects_are_refused(subjects, cause):
    with pytest.raises(InputError, match=cause):
        assign_folds(subjects)
