import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import xarray as xr

from mien import InputError, UsageError, stats


@pytest.fixture
def clips():
    random, subject = np.random.default_rng(0), np.arange(12).repeat(6)
    table = pd.DataFrame(
        {"subject": subject, "condition": ["a", "b"] * 36, "x": random.normal(size=72)}
    )
    table["group"], table["age"] = np.where(subject < 5, "old", "young"), subject % 5
    table["y"] = random.normal(size=12)[subject] + table["x"] + random.normal(size=72)
    return table


def test_ttests_equal_scipy_on_subject_means(clips):
    means = clips.groupby("subject")["y"].mean()
    cells = clips.pivot_table("y", "subject", "condition")
    cases = [
        ("one-sample", {"null": 0.3}, scipy.stats.ttest_1samp(means, 0.3)),
        ("paired", {"by": "condition"}, scipy.stats.ttest_rel(cells["b"], cells["a"])),
        ("Welch", {"by": "group"}, scipy.stats.ttest_ind(means[5:], means[:5], equal_var=False)),
        (
            "two-sample",
            {"by": "group", "equal_variance": True},
            scipy.stats.ttest_ind(means[5:], means[:5]),
        ),
    ]
    for name, options, expected in cases:
        row = stats.ttest(clips, ["y", "x"], **options).iloc[0]
        assert (row["test"], row["n"]) == (name, 12)
        wanted = [expected.statistic, expected.df, expected.pvalue, *expected.confidence_interval()]
        assert row[["t", "df", "p", "low", "high"]].tolist() == pytest.approx(wanted)


def test_more_frames_are_not_more_evidence(clips):
    frames = pd.concat([clips] * 20)
    for test in (lambda t: stats.ttest(t, "y", by="group"), lambda t: stats.regress(t, "y", "x")):
        pd.testing.assert_frame_equal(test(frames), test(clips))
    with pytest.raises(UsageError, match="not independent"):
        stats.ttest(clips.drop(columns="subject"), "y")


def test_designs_that_no_ttest_fits_are_refused(clips):
    with pytest.raises(InputError, match="mixed_model"):
        stats.ttest(clips.assign(group=np.arange(72) > 32), "y", by="group")
    with pytest.raises(InputError, match="too few subjects"):
        stats.ttest(clips[:6], "y")


def test_regression_between_subjects_is_least_squares_on_their_means(clips):
    expected = scipy.stats.linregress(*clips.groupby("subject")[["age", "y"]].mean().to_numpy().T)
    result = stats.regress(clips, "y", "age")
    assert result["estimate"].tolist() == pytest.approx([expected.intercept, expected.slope])
    assert result["se"].tolist() == pytest.approx([expected.intercept_stderr, expected.stderr])
    assert result["p"][1] == pytest.approx(expected.pvalue)


def test_regression_within_subjects_leaves_each_out(clips):
    clips.loc[3, "y"] = np.nan
    result = stats.regress(clips, ["y", "age"], ["x", "condition"]).query("outcome == 'y'")

    def fit(rows):
        design = np.c_[np.ones(len(rows)), rows["x"], rows["condition"] == "b"]
        return np.linalg.lstsq(design, rows["y"])[0]

    known = clips.dropna()
    changes = np.array([fit(known[known["subject"] != n]) - fit(known) for n in range(12)])
    assert result["term"].tolist() == ["Intercept", "x", "condition[b]"]
    np.testing.assert_allclose(result["estimate"], fit(known))
    np.testing.assert_allclose(result["se"], np.sqrt((changes**2).sum(0) * 11 / 12))
    with pytest.raises(InputError, match="follows from"):
        stats.regress(clips.assign(twice=2 * clips["x"]), "y", ["x", "twice"])


def slow_noise(seed, frames=1500):
    noise = np.random.default_rng(seed).normal(size=frames)
    values = scipy.signal.lfilter([1], [1, -0.95], noise)
    return xr.DataArray(values, {"time": np.arange(frames) / 25}, "time")


def test_isc_equals_pandas_with_gaps_and_finds_a_shared_response():
    series = {str(n): slow_noise(n) + slow_noise(99) for n in range(4)}
    series["0"][100:400] = np.nan
    result = stats.isc(series, permutations=200)
    np.testing.assert_allclose(result.pairs, pd.DataFrame(series).corr())
    assert result.summary["p"].item() == 1 / 201


def test_synchrony_finds_the_lag_across_frame_rates():
    leader = slow_noise(0)
    follower = leader.shift(time=10).interp(time=np.arange(2998) / 50)
    result = stats.synchrony(leader, follower)
    assert result.summary[["lag", "r"]].iloc[0].tolist() == pytest.approx([0.4, 1])
    assert result.summary["p"].item() < 0.05
    plain = leader.to_series().corr(leader.to_series().shift(10).shift(25).iloc[:-1])
    assert result.lags["r"][0] == pytest.approx(plain, abs=0.005)


def test_unrelated_slow_signals_are_seldom_called_related():
    pairs = [(slow_noise(n, 1000), slow_noise(1000 + n, 1000)) for n in range(60)]
    assert np.mean([scipy.stats.pearsonr(a, b).pvalue < 0.05 for a, b in pairs]) > 0.4
    tests = [stats.synchrony(a, b, max_lag=0.2).summary["p"].item() for a, b in pairs]
    agreements = [
        stats.isc({"a": a, "b": b}, permutations=99).summary["p"].item() for a, b in pairs
    ]
    assert np.mean(np.array([tests, agreements]) <= 0.05, axis=1).max() <= 0.12


def test_prediction_cannot_score_by_recognising_subjects():
    from sklearn.neighbors import KNeighborsClassifier

    subject = np.arange(20).repeat(5)
    table = pd.DataFrame({"subject": subject, "look": subject, "label": subject % 2})
    options = {"model": KNeighborsClassifier(1), "permutations": 0}
    assert (
        stats.predict(table, "label", "look", subject=None, **options).scores["accuracy"]["model"]
        == 1
    )
    assert stats.predict(table, "label", "look", **options).scores["accuracy"]["model"] < 0.5


def test_prediction_of_numbers_and_classes_beats_its_baseline(clips):
    # x explains 25 of the 27 parts of this target's variance.
    r2 = stats.predict(
        clips.assign(y=clips["y"] + 4 * clips["x"]), "y", "x", permutations=0
    ).scores["r2"]
    assert r2["model"] > 0.8 > 0 > r2["baseline"]
    result = stats.predict(
        clips.assign(sign=np.where(clips["x"] > 0, "up", "down")), "sign", "x", permutations=0
    )
    assert result.scores["balanced_accuracy"]["model"] > 0.9
    assert (result.predictions.groupby(clips["subject"])["fold"].nunique() == 1).all()


def test_prediction_comes_with_its_chance_level_and_what_it_leans_on(clips):
    clips["tell"] = clips["x"] + 3 * (clips["condition"] == "b")
    result = stats.predict(clips, "condition", ["y", "age", "tell"], permutations=99)
    found = result.summary.iloc[0]
    assert found["chance"] < found["lower"] < found["value"] <= found["upper"] <= 1
    # Shuffles score 0.5 give or take 0.2, so the mean of 99 has a standard error of 0.02.
    assert found["p"] <= 1 / 20 and found["chance"] == pytest.approx(0.5, abs=0.06)
    assert found["value"] == pytest.approx(np.trace(result.confusion) / 72)
    assert result.importance["feature"][0] == "tell" and result.importance["drop"][1] < 0.05


def test_the_shuffles_use_the_very_model_that_is_scored(clips):
    clips.loc[::5, "x"] = np.nan
    usual = stats.predict(clips, "group", ["x", "y"], permutations=8)
    named = stats.predict(clips, "group", ["x", "y"], permutations=8, model=usual.model)
    pd.testing.assert_frame_equal(usual.summary, named.summary)


def test_copies_of_clips_do_not_narrow_what_chance_can_reach(clips):
    one = clips.drop_duplicates(["subject", "condition"])
    for target in ("group", "condition"):
        few, many = (
            stats.predict(table, target, ["x", "y"], permutations=12).summary["chance_upper"][0]
            for table in (one, pd.concat([one] * 10))
        )
        assert many == pytest.approx(few, abs=0.05) and many > 0.58


def test_isc_says_how_little_two_series_share():
    first, second = slow_noise(0, 250), slow_noise(1, 250)
    with pytest.warns(UserWarning, match="only 2.0 s in common"):
        result = stats.isc({"a": first, "b": second.assign_coords(time=second["time"] + 8)})
    assert result.summary["seconds"].item() == result.seconds.loc["a", "b"] == pytest.approx(2)
    assert result.summary["chance_upper"].item() > 0.3
