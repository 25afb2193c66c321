import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.core.events import Bouts, common, contains, covered, union, without

SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 6)), max_size=6).map(
    lambda pairs: union([(start, start + seconds) for start, seconds in pairs])
)


def bouts(spans, seen):
    return Bouts(np.reshape(spans, (-1, 2)) * 1.0, np.ones(len(spans)), union(seen))


@given(SPANS, SPANS)
def test_spans_behave_as_sets_of_moments(first, second):
    time = np.arange(40) + 0.5
    one, other = contains(first, time), contains(second, time)
    assert (contains(union(first, second), time) == one | other).all()
    assert (contains(common(first, second), time) == one & other).all()
    assert (contains(without(first, second), time) == one & ~other).all()
    assert covered(first, second).sum() == (one & other).sum()


def test_a_bout_that_outlasts_unseen_time_counts_once():
    assert bouts([(1, 4), (6, 9)], [(0, 4), (6, 10)]).count() == 1
    assert bouts([(1, 3), (6, 9)], [(0, 4), (6, 10)]).count() == 2


def test_a_point_on_the_border_of_two_windows_is_in_the_later_one():
    licks = bouts([(5, 5)], [(0, 10)])
    early, late = (licks.within(np.array([window])).totals(5) for window in ([0, 5], [5, 10]))
    assert (early["count"], late["count"], late["rate"], late["latency"]) == (0, 1, 12, 0)
    assert np.isnan(late["duration"])


def test_latency_is_unknown_if_the_first_event_could_have_been_missed():
    assert bouts([(8, 9)], [(2, 10)]).totals(2)["latency"] == pytest.approx(6)
    assert np.isnan(bouts([(8, 9)], [(6, 10)]).totals(2)["latency"])
    assert np.isnan(bouts([], [(0, 10)]).totals()["latency"])
    assert np.isnan(bouts([], []).totals()["count"])
