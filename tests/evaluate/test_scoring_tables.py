import numpy as np
import pandas as pd
import pytest

from mien.evaluate.matching import detection_outcomes
from mien.evaluate.scores import box_scores, emotion_scores, pose_scores, unit_scores

NAN = np.nan


def test_average_precision_counts_repeats_as_false_and_passes_over_other_subsets():
    boxes = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]])
    counted = pd.DataFrame({"easy": [True, False, True, False], "hard": True})
    found = np.array([boxes[0], boxes[0] + 1, boxes[1], [90, 0, 99, 9], boxes[2]])
    outcomes = detection_outcomes(found, boxes, counted.to_numpy())
    table = box_scores(pd.DataFrame(outcomes, columns=list(counted)), -np.arange(5), counted.sum())
    assert table["AP"].tolist() == pytest.approx([(1 + 2 / 4) / 2, (1 + 2 / 3 + 3 / 5) / 4])
    assert table["recall"].tolist() == [1, 0.75]


def test_units_leave_out_what_was_not_coded_and_show_what_misses_cost():
    truth = pd.DataFrame({"AU12": [1, 1, 0, 0, NAN, 1], "AU04": [1, 0, 0, 0, 0, 0], "AU27": 1})
    values = pd.DataFrame({"AU12": [0.9, 0.3, 0.4, 0.1, 0.9, NAN], "AU04": 0.1})
    table = unit_scores(truth, values).set_index("unit")
    smile = table.loc["AU12", "faces":"f1_with_missed"].tolist()
    assert smile == pytest.approx([4, 2, 1, 0.5, 2 / 3, 0.75, 0.5])
    assert table.loc["mean", ["precision", "f1"]].tolist() == pytest.approx([0.5, 1 / 3])
    assert table.loc["AU27", "note"] == "not given by the model"


def test_an_emotion_that_the_model_lacks_is_named_and_left_out():
    truth = pd.Series(["anger", "anger", "fear", "contempt", "fear", None])
    called = pd.Series(["anger", "neutral", "fear", "anger", None, "anger"])
    table = emotion_scores(truth, called, ["anger", "fear", "neutral"]).set_index("emotion")
    assert table["f1"].tolist() == pytest.approx([2 / 3, NAN, 1, 5 / 6], nan_ok=True)
    assert table.loc["fear", "f1_with_missed"] == pytest.approx(2 / 3)


def test_pose_errors_wrap_and_a_reversed_sign_is_named():
    truth = pd.DataFrame({"yaw": [350, 0, 10], "pitch": [-10, 0, 10]})
    table = pose_scores(truth, pd.DataFrame({"yaw": [-8, 2, 12], "pitch": [10, 0, -10]}))
    assert table.loc[0, ["mae", "bias", "note"]].tolist() == [2, 2, ""]
    assert "other sign" in table.loc[1, "note"]
