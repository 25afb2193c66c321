import numpy as np
import pytest
from sklearn import metrics

from mien.core.errors import InputError
from mien.stats import prediction as scores


def test_scores_agree_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).choice(list("abc"), (2, 200), p=[0.6, 0.3, 0.1])
    assert scores.accuracy(truth, predicted) == metrics.accuracy_score(truth, predicted)
    assert scores.macro_f1(truth, predicted) == pytest.approx(
        metrics.f1_score(truth, predicted, average="macro")
    )
    np.testing.assert_allclose(
        scores.class_scores(truth, predicted).to_numpy().T,
        metrics.precision_recall_fscore_support(truth, predicted),
    )
    np.testing.assert_array_equal(
        scores.confusion(truth, predicted), metrics.confusion_matrix(truth, predicted)
    )


def test_no_answer_is_wrong_and_is_not_a_class():
    truth, predicted = ["a", "a", "b", "b"], ["a", None, "b", "b"]
    assert scores.accuracy(truth, predicted) == 0.75
    assert scores.macro_f1(truth, predicted) == pytest.approx((2 / 3 + 1) / 2)


def test_undefined_scores_are_missing():
    assert np.isnan([scores.macro_f1([], [], ["a"]), scores.accuracy([], [])]).all()


def test_a_label_outside_the_classes_is_refused():
    with pytest.raises(InputError, match="not among"):
        scores.confusion(["a", "c"], ["a", "a"], ["a", "b"])
