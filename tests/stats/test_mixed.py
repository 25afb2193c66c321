import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mien
from mien.core.errors import InputError, UsageError
from mien.stats.formula import Variable
from mien.stats.mixed import mixed_model
from mien.stats.permutation import permutation_test
from mien.stats.reml import UntestableError

REFERENCE = {"group": "JRT", "condition": "stranger"}


@pytest.fixture(scope="module")
def paper(shared):
    folder = shared / "data/study"
    expected = json.loads((folder / "expected_models.json").read_text())
    return pd.read_csv(folder / "expected_dynamics.csv"), expected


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


def test_every_model_matches_lmertest(paper):
    clips, expected = paper
    for model in expected["models"]:
        column, _, level = model["subset"].partition("=")
        rows = clips[clips[column] == level] if level else clips
        fit = mien.stats.mixed_model(rows, model["formula"], reference=REFERENCE)
        assert (fit.n, fit.singular) == (model["n"], model["singular"])
        assert fit.variances == pytest.approx(model["variances"], rel=1e-3, abs=1e-6)
        wanted = pd.DataFrame(model["coefficients"])
        found = fit.coefficients.set_index("term").loc[wanted["term"]]
        assert len(found) == len(fit.coefficients)
        np.testing.assert_allclose(found[["estimate", "se"]], wanted[["estimate", "se"]], rtol=1e-4)
        np.testing.assert_allclose(found["df"], wanted["df"], rtol=1e-3)
        np.testing.assert_allclose(found["p"], wanted["p"], atol=1e-4)
        wanted = pd.DataFrame(model["anova"])
        assert list(fit.anova["term"]) == list(wanted["term"])
        np.testing.assert_allclose(fit.anova.iloc[:, 1:], wanted.iloc[:, 1:], rtol=1e-3, atol=1e-7)


def test_marginal_means_and_contrasts_match_emmeans(paper):
    clips, expected = paper
    expected = expected["marginal_means"]
    order = pd.CategoricalDtype(["stranger", "called", "play", "separation"])
    fit = mixed_model(clips.astype({"condition": order}), expected["formula"], reference=REFERENCE)
    found, wanted = fit.marginal_means("group", "condition"), pd.DataFrame(expected["means"])
    assert found[["group", "condition"]].equals(wanted[["group", "condition"]])
    np.testing.assert_allclose(found.iloc[:, 2:], wanted.iloc[:, 2:], rtol=1e-4)
    found, wanted = fit.contrasts("condition", by="group"), pd.DataFrame(expected["holm_contrasts"])
    assert list(found["first"] + " - " + found["second"]) == list(wanted["contrast"])
    np.testing.assert_allclose(
        found[["estimate", "se", "df", "t", "p_holm"]], wanted.iloc[:, 2:], rtol=1e-4
    )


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
    assert deviance(fit.solution.variances) <= best.fun + 1e-7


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
        "y ~ (condition|subject)",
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
    return permutation_test(fit, mixed_model(rows, "y ~ 1"), Variable(name))


def test_permutation_between_subjects_is_the_exact_test_on_their_means():
    rows = study(7, subjects=8)
    means = rows.groupby(["group", "subject"])["y"].mean()
    exact = stats.permutation_test((means["a"], means["b"]), lambda a, b: a.mean() - b.mean())
    found = permuted(rows, "group")
    assert (found.p, found.smallest_p) == pytest.approx((exact.pvalue, 2 / 70), abs=0.015)


def test_permutation_within_subjects_is_the_sign_flip_test():
    rows = study(8, subjects=7, conditions=2)
    means = rows.pivot_table("y", "subject", "condition")
    exact = stats.permutation_test(
        (means["c0"] - means["c1"],), np.mean, permutation_type="samples"
    )
    assert permuted(rows, "condition").p == pytest.approx(exact.pvalue, abs=0.015)
