import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from mien import InputError, UsageError, load_scheme, signals
from mien.core.tracks import build_tracks, signal
from mien.simulate import example_tracks

TIME = np.arange(500) / 25


def make(values, time=None, segment=None):
    """A (time, unit, individual) signal, taken from tracks."""
    values = np.asarray(values, float).reshape(len(values), -1, 1)
    tracks = build_tracks(
        time=np.arange(len(values)) / 25 if time is None else time,
        signals={"units": signal(values, "unit", list("abc")[: values.shape[1]], units="u")},
        segment=None if segment is None else np.reshape(segment, (-1, 1)),
        software="test",
        source="clip",
    )
    return signals.select(tracks, "units")


def sine(hertz, time=TIME):
    return np.sin(2 * np.pi * hertz * time)


def flat(result):
    return result.values.ravel()


def close(result, expected, atol=1e-5):
    np.testing.assert_allclose(flat(result), np.ravel(expected), atol=atol)


@pytest.mark.parametrize(
    ("reference", "level"), [("median", 3), ("mean", 4), ("first", 1), (2.0, 2), ((0.07, 0.13), 3)]
)
def test_baseline_references(reference, level):
    values = np.array([np.nan, 1, 2, 4, 9])
    close(signals.baseline(make(values), reference), values - level)
    close(
        signals.baseline(make(values), reference, scale="percent"), 100 * (values / level - 1), 1e-3
    )


def test_baseline_from_another_clip_is_matched_by_label():
    resting = make([[1, 10], [3, 30]]).isel(unit=[1, 0])
    close(signals.baseline(make([[5, 50]]), resting), [3, 30])
    close(signals.baseline(make([10, 100]), 1, scale="db"), [10, 20])


def test_individuals_are_treated_apart():
    both = xr.concat(
        [make([1, 2, 3]), make([10, 30, 50]).assign_coords(individual=["2"])],
        "individual",
        coords="all",
    )
    close(signals.zscore(both), [-1, -1, 0, 0, 1, 1])
    assert signals.summarise(both)["mean_a"].tolist() == [2, 30]


def test_a_constant_channel_has_z_scores_of_zero():
    close(signals.zscore(make(np.full(999, 0.1))), np.zeros(999))


def test_doubtful_frames_are_blank():
    tracks = build_tracks(
        time=[0, 1], signals={"u": signal(np.ones((2, 1, 1)), "unit", ["a"], units="u")},
        face_confidence=[[0.9], [0.2]], software="test", source="clip",
    )  # fmt: skip
    close(signals.select(tracks, "u"), [1, np.nan])
    with pytest.raises(UsageError, match="select"):
        signals.detrend(tracks["u"])
    with pytest.raises(InputError, match='no "gaze"'):
        signals.select(tracks, "gaze")


def test_outliers_by_value_and_by_another_signal():
    spiky = np.r_[np.tile([0, 1], 20), 50]
    assert np.isnan(flat(signals.reject_outliers(make(spiky)))).nonzero()[0].tolist() == [40]
    cleaned = signals.reject_outliers(make(np.ones((41, 2))), by=make(spiky))
    assert np.isnan(flat(cleaned)).nonzero()[0].tolist() == [80, 81]


def test_detrend_uses_real_time_and_stops_at_a_cut():
    time = np.cumsum(np.tile([0.03, 0.05], 10))
    after = np.arange(20) >= 10
    close(signals.detrend(make(3 * time + 7 * after, time, after)), np.zeros(20))


def test_confounds_are_removed_and_the_mean_is_kept():
    cleaned = signals.remove_confounds(make(5 + sine(1) + 2 * sine(3)), make(40 * sine(3)))
    close(cleaned, 5 + sine(1))
    with pytest.warns(UserWarning, match="1 frames lack a confound"):
        signals.remove_confounds(make(sine(1)), make(np.r_[np.nan, sine(3)[1:]]))


@pytest.mark.parametrize(
    ("low", "high", "kind"), [(1, 4, "band"), (None, 4, "low"), (1, None, "high")]
)
def test_bandpass_equals_scipy_on_an_unbroken_signal(low, high, kind):
    noise = np.random.default_rng(0).normal(size=500)
    sections = scipy.signal.butter(
        5, np.squeeze([e for e in (low, high) if e]), kind, fs=25, output="sos"
    )
    close(signals.bandpass(make(noise), low, high), scipy.signal.sosfiltfilt(sections, noise))


def test_bandpass_follows_real_time_when_frames_are_dropped():
    time = np.delete(TIME, np.arange(5, 500, 7))
    result = signals.bandpass(make(sine(0.5, time), time), high=2)
    close(result[25:-25], sine(0.5, time)[25:-25], 0.01)


@given(st.lists(st.booleans(), min_size=2, max_size=60), st.integers(0, 60))
def test_filters_neither_bridge_nor_grow_gaps(missing, cut):
    after = np.arange(len(missing)) >= cut
    steps = np.where(missing, np.nan, 100.0 * after + np.cumsum(missing))
    source = make(np.c_[steps, after], segment=after)
    close(signals.bandpass(source, high=3), source, 1e-3)
    close(signals.detrend(source), 0 * source)


def test_short_gaps_are_filled_and_joined_and_long_ones_are_not():
    values = np.arange(20.0)
    values[[0, 3, 4, *range(8, 15), 19]] = np.nan
    filled = signals.fill_gaps(make(values), 0.08)
    values[3:5] = 3, 4
    close(filled, values)
    assert flat(filled["filled"]).nonzero()[0].tolist() == [3, 4]
    segment = flat(filled["segment"])
    assert segment[2] == segment[5] != segment[15]


def test_a_gap_with_a_cut_in_it_is_not_filled():
    values = [0, np.nan, np.nan, 3]
    close(signals.fill_gaps(make(values, segment=[0, 1, 2, 3])), values)


def test_downsampling_averages_within_runs():
    values = np.array([0, 1, 2, 3, 4, 5, 6, 7, 80, 90, np.nan, np.nan, np.nan, 1, 1])
    result = signals.resample(make(values, segment=np.arange(15) >= 8), 5)
    close(result, [2, 6, np.nan])
    close(result["time"], [0.08, 0.28, 0.48])


def test_upsampling_does_not_cross_gaps_or_cuts():
    result = signals.resample(make([0, 2, np.nan, 6, 8], segment=[0, 0, 0, 0, 1]), 50)
    close(result, [0, 1, 2, np.nan, np.nan, np.nan, 6, np.nan, 8])


def test_summaries_equal_pandas_by_window_session_and_event():
    values = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    values[3:9, 0] = values[25:50] = np.nan
    names = ["mean", "median", "std", "sem", "min", "max"]
    table = signals.summarise(make(values), names, window=1)
    expected = pd.DataFrame(values, columns=["a", "b"]).groupby(np.arange(60) // 25).agg(names)
    for label, name in expected:
        np.testing.assert_allclose(table[f"{name}_{label}"], expected[label, name], atol=1e-6)
    assert table["coverage"].tolist() == [1, 0, 1]
    sessions = signals.summarise({"x": make([1, 3]), "y": make([5, 7])})
    assert sessions[["session", "mean_a"]].to_numpy().tolist() == [["x", 2], ["y", 6]]
    events = pd.DataFrame({"behavior": list("pqr"), "start": [0.08, 0, 9], "end": [0.16, 0.08, 10]})
    by_event = signals.summarise(make(np.arange(10)), events=events)
    np.testing.assert_array_equal(by_event["mean_a"], [3, 1, np.nan])


def test_wavelet_recovers_amplitude_and_phase():
    source = make(7 + 3 * sine(2))
    magnitude = signals.wavelet(source, [0.5, 2, 8], cycles=5, output="magnitude")
    close(magnitude.sel(frequency=2)[50:-50], np.full(400, 3), 0.01)
    close(magnitude.sel(frequency=2), np.full(500, 3), 0.5)
    assert magnitude.sel(frequency=[0.5, 8])[150:-150].max() < 0.05
    close(signals.wavelet(source, 2, output="filtered")[50:-50], 3 * sine(2)[50:-50], 0.01)


def test_wavelet_does_not_see_across_a_cut_and_says_when_a_run_is_too_short():
    late = TIME >= 18
    with pytest.warns(UserWarning, match="shorter than a period of 0.2 Hz"):
        power = signals.wavelet(make(100.0 * late, segment=late), [0.2, 2])
    close(power.sel(frequency=2), np.zeros(500))
    close(power.sel(frequency=0.2), np.where(late, np.nan, 0))


def test_slow_drift_is_no_fast_movement_at_the_ends_of_a_run():
    assert signals.wavelet(make(TIME), 3, output="magnitude").max() < 0.1


def test_temporal_features_count_swings():
    # A unit sine at 1 Hz swings each way 60 times a minute, with an area of 1/4.
    row = signals.temporal_features(make(sine(1)), [1]).iloc[0]
    assert row["up4_1Hz_a"] == pytest.approx(60, abs=4)
    assert row["down4_1Hz_a"] == pytest.approx(60, abs=4)
    assert row.iloc[2:].sum() < 125


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["pca", "ica", "nmf", "fa"])
def test_decompose_finds_the_shared_source_and_keeps_gaps(method):
    source = 2 + sine(1)
    values = np.c_[source, 2 * source, np.full(500, np.nan)]
    values += np.random.default_rng(0).normal(0, 0.01, values.shape)
    values[7] = np.nan
    result = signals.decompose(make(values), 1, method=method)
    scores = flat(result.scores)
    assert np.isnan(scores).nonzero()[0].tolist() == [7]
    assert abs(pd.Series(scores).corr(pd.Series(source))) > 0.99
    assert result.loadings["b"].item() / result.loadings["a"].item() == pytest.approx(2, abs=0.02)


def test_distances_between_frames_and_to_one_expression():
    source = make([[0, 0], [3, 4], [np.nan, np.nan]])
    close(signals.distances(source)[0], [0, 5, np.nan])
    close(signals.distances(source, source.isel(time=1)), [5, 0, np.nan])
    with pytest.raises(UsageError, match="resample"):
        signals.distances(make(np.zeros(20_000)))


def test_cut_by_events():
    events = pd.DataFrame({"start": [0.04, 0.13, 5], "end": [0.12, 0.13, 5]})
    assert [flat(part).tolist() for part in signals.cut(make(range(9)), events)] == [
        [1, 2, 3],
        [3],
        [],
    ]
    with pytest.raises(UsageError, match="3 files"):
        signals.cut(make(range(9)), events.assign(file=list("abc")))
    with pytest.raises(InputError, match="no end"):
        signals.cut(make(range(9)), events.assign(end=np.nan))


def test_average_around_onsets_counts_the_events_that_have_a_value():
    average = signals.onset_average(make(TIME), [0, 2.01], before=0.04, after=0.04)
    close(average["time"], [-0.04, 0, 0.04])
    close(average, [1.97, 1.005, 1.045])
    assert flat(average["events"]).tolist() == [1, 2, 2]


def test_movement_shows_which_region_moves_and_when():
    dog = load_scheme("dog")
    points = np.tile(100 * dog.shape[:, :2].T, (60, 1, 1))
    points[30:, 0, dog.points.index("left_ear_tip")] += np.arange(30)
    tracks = build_tracks(
        time=np.arange(60) / 30, position=points[..., None], scheme=dog, software="t", source="c"
    )
    movement = signals.select(tracks, "movement")
    assert movement.sel(region="left_ear")[35:55].min() > 0.1
    assert (
        movement.sel(region="left_ear")[:25].max() < 1e-3 > movement.sel(region="right_ear").max()
    )


def test_one_channel_takes_its_baseline_from_another_clip():
    one = {"unit": "a", "individual": "1"}
    close(signals.baseline(make([5, 6]).sel(one), make([1, 2, 9]).sel(one)), [3, 4])


def test_select_follows_edited_points_and_not_a_stored_copy():
    tracks = example_tracks()
    tracks["measures"] = before = signals.select(tracks, "measures").drop_vars("segment")
    upper_lids = ["left_upper_lid", "right_upper_lid"]
    tracks["position"].loc[{"space": "y", "keypoint": upper_lids}] -= 5  # percent of the IOD
    change = signals.select(tracks, "measures") - before
    close(change.sel(measure="eye_opening"), np.full(50, 5), 0.5)


def test_select_blanks_hidden_points_and_keeps_the_view_of_a_doubtful_face():
    tracks = example_tracks()
    tracks["visibility"] = tracks["confidence"].where(tracks["keypoint"] != "chin", 0)
    tracks["view"] = xr.full_like(tracks["status"], 3)
    blank = signals.select(tracks, "position").isnull().any(["time", "space", "individual"])
    assert tracks["keypoint"][blank].values.tolist() == ["chin"]
    tracks["face_confidence"][:] = 0.1
    close(signals.select(tracks, "view"), np.full(50, 3))


@pytest.mark.parametrize(("frames", "rate"), [(23, 5), (23, 10), (3, 1)])
def test_downsampling_gives_each_bins_mean(frames, rate):
    values = np.random.default_rng(0).random((frames, 2))
    expected = pd.DataFrame(values).groupby(np.arange(frames) * rate // 25).mean()
    close(signals.resample(make(values), rate), expected)
