import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from mien.core.errors import InputError, UsageError
from mien.stats.formula import Variable
from mien.stats.mixed import mixed_model
from mien.stats.permutation import permutation_test
from mien.stats.reml import UntestableError


def study(seed, subjects=10, conditions=3, repeats=(1, 4), by_condition=0.7):
    random, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        own = random.normal()
        for condition in range(conditions):
            cell = own + by_condition * random.normal()
            rows += [
                (f"s{subject}", "ab"[subject % 2], f"c{condition}", cell + random.normal())
                for _ in range(random.integers(*repeats))
            ]
    return pd.DataFrame(rows, columns=["subject", "group", "condition", "y"])


def test_repeated_clips_add_the_subject_by_condition_term():
    assert list(mixed_model(study(0), "y ~ group * condition").variances) == [
        "subject",
        "subject:condition",
        "Residual",
    ]
    single = mixed_model(study(0, repeats=(1, 2)), "y ~ group * condition")
    assert list(single.variances) == ["subject", "Residual"]
    as_written = mixed_model(study(0), "y ~ group * condition + (1|subject)")
    assert list(as_written.variances) == ["subject", "Residual"]


def test_one_row_a_subject_is_the_t_test_with_cohens_d():
    rows = study(1, subjects=12, conditions=1, repeats=(1, 2))
    a, b = (rows["y"][rows["group"] == group] for group in "ab")
    contrast, test = (
        mixed_model(rows, "y ~ group").contrasts("group").iloc[0],
        stats.ttest_ind(a, b),
    )
    assert (contrast["p"], contrast["df"]) == pytest.approx((test.pvalue, 10))
    assert contrast["d"] == pytest.approx((a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2))
    assert stats.nct.cdf(test.statistic, 10, contrast["d_lower"] * 3**0.5) == pytest.approx(0.975)


def test_balanced_repeats_give_the_paired_t_test_on_subject_means():
    rows = study(2, conditions=2, repeats=(3, 4), by_condition=1.5)
    rows["y"] += rows["subject"].str[1].astype(int)  # keeps the subject variance off zero
    means = rows.pivot_table("y", "subject", "condition")
    found = mixed_model(rows, "y ~ condition").anova.iloc[0]
    assert found["p"] == pytest.approx(stats.ttest_rel(means["c0"], means["c1"]).pvalue, rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_is_that_of_a_plain_dense_search(seed):
    rows = study(seed, subjects=5, by_condition=0.3).assign(day=lambda t: np.arange(len(t)) % 4)
    fit = mixed_model(rows, "y ~ condition + (1|subject) + (1|subject:condition) + (1|day)")
    x, y = fit.layout.matrix, rows["y"].to_numpy()
    keys = [rows["subject"], rows["subject"] + rows["condition"], rows["day"], rows.index]
    patterns = np.array([np.equal.outer(key.to_numpy(), key.to_numpy()) for key in keys], float)

    def deviance(variances):
        inverse = np.linalg.inv(np.tensordot(variances, patterns, 1))
        information = x.T @ inverse @ x
        rest = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
        logs = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        return logs + rest @ inverse @ rest

    best = optimize.minimize(deviance, np.ones(4), bounds=[(0, None)] * 3 + [(0.01, None)])
    assert deviance(list(fit.variances.values())) <= best.fun + 1e-7


def test_scale_offset_order_and_reference_change_no_test():
    rows = study(3).assign(age=lambda t: t["subject"].str[1].astype(int) ** 2)
    formula = "y ~ group * condition + age"
    moved = rows.assign(y=rows["y"] * 1e-6 + 5, age=rows["age"] * 1e6).sample(
        frac=1, random_state=0
    )
    np.testing.assert_allclose(
        mixed_model(moved, formula, reference={"group": "b"}).anova["p"],
        mixed_model(rows, formula).anova["p"],
        rtol=1e-5,
    )


def test_centre_tests_a_factor_at_the_covariates_mean():
    rows = study(4).assign(age=lambda t: t["subject"].str[1].astype(int) + 20)
    centred = rows.assign(age=rows["age"] - rows["age"].mean())
    at_mean = mixed_model(rows, "y ~ group * age", centre=True).anova["p"]
    np.testing.assert_allclose(at_mean, mixed_model(centred, "y ~ group * age").anova["p"], 1e-6)
    at_zero = mixed_model(rows, "y ~ group * age")
    assert at_zero.anova["p"][0] == pytest.approx(at_zero.coefficients["p"][1])


def test_conditions_coded_as_numbers_are_levels():
    rows = study(5)
    coded = rows.assign(condition=rows["condition"].str[1].astype(int))
    assert mixed_model(coded, "y ~ condition").anova.equals(
        mixed_model(rows, "y ~ condition").anova
    )


@pytest.mark.parametrize(
    ("change", "formula", "why"),
    [
        (lambda t: t[t["subject"] < "s2"], "y ~ group", "only one subject"),
        (lambda t: t[t["subject"] == "s0"], "y ~ condition", "only one subject"),
        (
            lambda t: t.assign(sex=t["group"] + "x"),
            "y ~ group + sex",
            "sex is confounded with group",
        ),
        (lambda t: t[t["group"] + t["condition"] != "ac0"], "y ~ group * condition", "no data"),
        (lambda t: t.assign(y=1.5), "y ~ group", "does not vary"),
        (lambda t: t.assign(y=np.nan), "y ~ group", "no row"),
        (lambda t: t.assign(y=t.groupby("subject")["y"].transform("mean")), "y ~ group", "copies"),
        (
            lambda t: t[t["subject"] < "s4"].assign(sex=lambda t: t["subject"] < "s2"),
            "y ~ group * sex",
            "too few subjects",
        ),
    ],
)
def test_untestable_designs_say_why(change, formula, why):
    with pytest.raises(UntestableError, match=why):
        mixed_model(change(study(6)), formula)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ breed",
        "group",
        "y ~ 0 + group",
        "y ~ group + (0|subject)",
        "y ~ print(y)",
        "y ~ a +* b",
    ],
)
def test_wrong_formulas_are_refused(formula):
    with pytest.raises(UsageError):
        mixed_model(study(0), formula)


def test_the_log_of_a_negative_value_is_refused():
    with pytest.raises(InputError, match="undefined"):
        mixed_model(study(0), "log(y) ~ group")


def permuted(rows, name):
    fit = mixed_model(rows, f"y ~ {name}")
    return permutation_test(fit, (Variable(name),))


def test_permutation_between_subjects_is_the_exact_test_on_their_means():
    rows = study(7, subjects=8, repeats=(2, 3))
    means = rows.groupby(["group", "subject"])["y"].mean()
    exact = stats.permutation_test((means["a"], means["b"]), lambda a, b: a.mean() - b.mean())
    found = permuted(rows, "group")
    assert (found.p, found.smallest_p) == pytest.approx((exact.pvalue, 2 / 70), abs=0.015)


def test_permutation_within_subjects_is_the_sign_flip_test():
    rows = study(8, subjects=7, conditions=2, repeats=(2, 3))
    means = rows.pivot_table("y", "subject", "condition")
    exact = stats.permutation_test(
        (means["c0"] - means["c1"],), np.mean, permutation_type="samples"
    )
    assert permuted(rows, "condition").p == pytest.approx(exact.pvalue, abs=0.015)


def test_permutation_tests_the_models_own_main_effect():
    # Groups of 5 and 15 with opposite effects: their average is nil, though most subjects rise.
    rows = study(9, subjects=20, conditions=2, repeats=(2, 3), by_condition=0.3)
    rows["group"] = np.where(rows["subject"].str[1:].astype(int) < 5, "a", "b")
    rows["y"] += 6 * (rows["condition"] == "c1") * ((rows["group"] == "b") - 0.5)
    fit = mixed_model(rows, "y ~ group * condition")
    assert permuted(rows, "condition").p < 0.05 < fit.anova["p"][1]
    assert permutation_test(fit, (Variable("condition"),)).p > 0.05


def test_permutation_keeps_litters_whole():
    rows = study(10, subjects=24, conditions=1, repeats=(2, 3))
    rows["litter"] = rows["subject"].str[1:].astype(int) // 4
    rows["group"], rows["y"] = rows["litter"] < 3, rows["y"] - 5 * rows["litter"]
    fit = mixed_model(rows, "y ~ group + (1|litter)", add_random=True)
    assert str(fit.formula) == "y ~ group + (1|litter) + (1|subject)"
    assert permuted(rows, "group").p < 0.001
    assert permutation_test(fit, (Variable("group"),)).p == pytest.approx(2 / 20, abs=0.015)


def test_permutation_allows_for_a_covariate_within_subjects():
    rows = study(11, subjects=12, conditions=2, repeats=(3, 4), by_condition=0.2)
    later = rows["condition"] == "c1"
    rows["speed"] = later + np.random.default_rng(0).normal(size=len(rows))
    for effect, expected in ((0, False), (3, True)):
        both = rows.assign(y=rows["y"] + effect * later - 3 * rows["speed"])
        fit = mixed_model(both, "y ~ condition + speed")
        assert (permutation_test(fit, (Variable("condition"),)).p < 0.05) == expected


def days(seed, slope_sd, subjects=12):
    random, subject = np.random.default_rng(seed), np.arange(subjects).repeat(6)
    day = np.tile(np.arange(6), subjects)
    own, slopes = random.normal(0, [2, slope_sd], (subjects, 2))[subject].T
    y = own + slopes * (day - 2.5) + random.normal(size=len(day))
    return pd.DataFrame({"subject": subject, "day": day, "y": y})


def test_a_trend_is_tested_on_the_subjects_own_slopes():
    rows = days(0, 1.0)
    fit = mixed_model(rows, "y ~ day")
    slopes = np.polyfit(np.arange(6), rows["y"].to_numpy().reshape(-1, 6).T, 1)[0]
    assert (str(fit.formula), fit.simplified) == ("y ~ day + (1 + day|subject)", "")
    assert fit.anova["p"][0] == pytest.approx(stats.ttest_1samp(slopes, 0).pvalue, rel=1e-5)


def test_permutation_compares_groups_where_the_model_does():
    rows = days(3, 1.0).assign(group=lambda t: t["subject"] < 6)
    rows["y"] += (rows["subject"] % 5 + rows["group"]) * rows["day"]
    means = rows.groupby(["group", "subject"])["y"].mean()  # their values on the middle day
    exact = stats.permutation_test((means[False], means[True]), lambda a, b: a.mean() - b.mean())
    found = permutation_test(
        mixed_model(rows, "y ~ group * day", centre=True), (Variable("group"),)
    )
    assert found.p == pytest.approx(exact.pvalue, abs=0.015)


def test_a_singular_default_is_simplified_and_says_so():
    rows = days(1, 0.0)
    slopes = np.polyfit(np.arange(6), rows["y"].to_numpy().reshape(-1, 6).T, 1)[0]
    rows["y"] -= 0.5 * slopes.repeat(6) * (rows["day"] - 2.5)  # more alike than chance makes them
    written, fit = mixed_model(rows, "y ~ day + (day|subject)"), mixed_model(rows, "y ~ day")
    assert written.singular and not written.simplified
    assert "(1 + day|subject) gave a singular fit" in fit.simplified
    later = mixed_model(rows.assign(day=rows["day"] + 2000), "y ~ day")
    assert later.anova["p"][0] == pytest.approx(fit.anova["p"][0], rel=1e-5)


def test_slopes_that_two_clips_a_subject_cannot_give_are_left_out():
    rows = days(2, 1.0).query("day < 2")
    assert str(mixed_model(rows, "y ~ day").formula) == "y ~ day + (1|subject)"
    with pytest.raises(UntestableError, match="too few"):
        mixed_model(rows, "y ~ day + (day|subject)")


@pytest.mark.parametrize("seed", range(4))
def test_a_balanced_trend_gets_the_t_test_of_the_slopes_or_the_pooled_one(seed):
    # So its rate of false findings is known: 3.6% where all share one slope, and never over 5%.
    rows = days(seed, 0.0)
    y, day = rows["y"].to_numpy().reshape(-1, 6), np.arange(6) - 2.5
    slopes, count = y @ day / (day @ day), len(y)
    error = ((y - y.mean(1, keepdims=True) - np.outer(slopes, day)) ** 2).sum()
    among = slopes.var(ddof=1) * (day @ day)
    variance, df = among, count - 1
    if among < error / (4 * count):
        variance, df = (error + among * df) / (5 * count - 1), 5 * count - 1
    found = mixed_model(rows, "y ~ day").anova.iloc[0]
    wanted = slopes.mean() ** 2 * count * (day @ day) / variance, df
    assert (found["F"], found["df2"]) == pytest.approx(wanted, rel=1e-3)


def test_the_interval_of_d_allows_for_the_few_subjects_behind_its_unit():
    random, subject = np.random.default_rng(0), np.arange(12).repeat(4)
    rows = pd.DataFrame({"subject": subject, "condition": list("abcd") * 12})
    rows["y"] = random.normal(size=12)[subject] + random.normal(0, 0.01, 48)
    rows["y"] += rows["condition"] == "a"
    pair = mixed_model(rows, "y ~ condition").contrasts("condition").iloc[0]
    # The difference is all but known, so d is as uncertain as the SD of 12 subjects.
    wanted = np.sqrt(stats.chi2.ppf([0.025, 0.975], 11) / 11)
    np.testing.assert_allclose(pair[["d_lower", "d_upper"]].astype(float) / pair["d"], wanted, 0.01)


def counted(seed):
    rows, random = study(seed, repeats=(2, 3)), np.random.default_rng(seed)
    rows["seconds"] = random.uniform(5, 60, len(rows))
    return rows.assign(y=random.poisson(rows["seconds"] * np.exp(0.3 * rows["y"]) / 4))


@pytest.mark.parametrize(("family", "always"), [("count", 0), ("share", 0), ("share", 1)])
def test_a_level_in_which_nothing_happens_is_found_if_it_was_watched_long_enough(family, always):
    rows = counted(0)
    rows["y"] /= rows["seconds"] if family == "share" else 1
    rows.loc[empty := rows["condition"] == "c0", "y"] = always
    fit = mixed_model(
        rows.assign(y=rows["y"].clip(upper=None if family == "count" else 1)),
        "y ~ condition",
        family=family,
        exposure="seconds",
    )
    [added] = fit.added
    assert (str(added), added.row) == (
        f"always {always} in condition c0",
        rows["seconds"][empty].idxmax(),
    )
    assert fit.anova["p"][0] < 0.01
    assert fit.marginal_means("condition")["estimate"][0] == pytest.approx(always, abs=0.01)


def test_rare_events_are_fitted_about_the_mean_of_all_subjects():
    rows = study(0, subjects=14, conditions=2, repeats=(2, 3)).assign(seconds=10.0, y=0)
    rows.loc[[0, 1, 2, 6, 7, 11, 14], "y"] = 1
    fit = mixed_model(rows, "y ~ condition", family="count", exposure="seconds")
    assert fit.marginal and not fit.added and fit.anova["p"][0] > 0.1
    means = fit.marginal_means("condition")["estimate"]
    np.testing.assert_allclose(means, [2 / 280, 5 / 280], rtol=1e-3)


def test_rare_events_weigh_by_their_time_and_each_empty_level_gets_its_own():
    rows = study(0, subjects=14, repeats=(2, 3)).assign(y=0)
    rows["seconds"] = np.random.default_rng(0).uniform(1, 30, len(rows))
    rows.loc[6, "seconds"] = 31  # the longest clip of both empty levels
    rows.loc[[2, 4, 15, 16, 26, 41, 50], "y"] = 1
    fit = mixed_model(rows, "y ~ group + condition", family="count", exposure="seconds")
    assert [event.cell for event in fit.added] == ["group b", "condition c0"]
    assert fit.variances["Residual"] == 0 < fit.variances["Sampling"]
    assert (fit.coefficients["se"] < 2).all()


def test_a_count_is_its_rate_in_any_unit_of_time():
    rows = counted(0)
    count = mixed_model(rows, "y ~ condition", family="count", exposure="seconds")
    rates = rows.assign(y=60 * rows["y"] / rows["seconds"], minutes=rows["seconds"] / 60)
    rate = mixed_model(rates, "y ~ condition", family="rate", exposure="minutes")
    np.testing.assert_allclose(rate.anova["p"], count.anova["p"], rtol=1e-4)
    means, pair = rate.marginal_means("condition")["estimate"], rate.contrasts("condition").iloc[0]
    np.testing.assert_allclose(means, 60 * count.marginal_means("condition")["estimate"], 1e-4)
    assert pair[["estimate", "ratio"]].tolist() == pytest.approx(
        [means[0] - means[1], means[0] / means[1]]
    )


@pytest.mark.parametrize(
    ("change", "family", "why"),
    [
        (lambda t: t.assign(y=t["y"] - 3), "count", "0 or more"),
        (lambda t: t, "share", "from 0 to 1"),
        (lambda t: t.assign(seconds=0.0), "count", "must be positive"),
        (lambda t: t.assign(y=1 * (t.index == 0)), "count", "always 0 in condition c1, where"),
        (lambda t: t, "poisson", "one of"),
    ],
)
def test_values_that_do_not_suit_the_family_are_refused(change, family, why):
    with pytest.raises((InputError, UsageError), match=why):
        mixed_model(change(counted(1)), "y ~ condition", family=family, exposure="seconds")
