"""R's results are stored by recipes/stats/r_results.py."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mien.stats import mixed_model

FOLDER = Path(__file__).parent / "r_results"
R = json.loads((FOLDER / "results.json").read_text())
CLIPS = pd.read_csv(FOLDER / "clips.csv")


@pytest.mark.parametrize("model", R["linear"], ids=lambda model: model["formula"])
def test_linear_models_match_lmertest(model):
    fit = mixed_model(CLIPS, model["formula"], exposure="seconds" if model["weighted"] else None)
    assert fit.singular == model["singular"]
    assert sorted(fit.variances.values()) == pytest.approx(model["variances"], rel=1e-4, abs=1e-7)
    assert list(fit.correlations.values()) == pytest.approx(model["correlations"], abs=1e-4)
    found = fit.coefficients.set_index("term").loc[model["terms"], "estimate":"p"]
    np.testing.assert_allclose(found, model["coefficients"], rtol=1e-4, atol=1e-7)
    assert list(fit.anova["term"]) == model["tested"]
    np.testing.assert_allclose(fit.anova.iloc[:, 1:], model["anova"], rtol=1e-4, atol=1e-7)


def test_marginal_means_and_contrasts_match_emmeans():
    fit = mixed_model(CLIPS, R["linear"][2]["formula"])
    np.testing.assert_allclose(
        fit.marginal_means("group", "condition").iloc[:, 2:], R["means"], 1e-4
    )
    found = fit.contrasts("condition", by="group")[["estimate", "se", "df", "t", "p_holm"]]
    np.testing.assert_allclose(found, R["contrasts"], rtol=1e-4)


@pytest.mark.parametrize("model", R["generalised"], ids=lambda model: model["formula"].split()[0])
def test_counts_shares_and_amounts_agree_with_glmmtmb(model):
    fit = mixed_model(CLIPS, model["formula"], family=model["family"], exposure="seconds")
    estimate, se = np.transpose(model["coefficients"])
    assert (np.abs(fit.coefficients["estimate"] - estimate) < 0.5 * se).all()
    # The blinks and shares happen to vary less than Poisson and binomial counts do. R's models fix
    # that, and so weight the clips differently, unless they are given mien's dispersion.
    alike, alike_se = np.transpose(model.get("dispersed", model["coefficients"]))
    assert (np.abs(fit.coefficients["estimate"] - alike) < 0.15 * alike_se).all()
    # Maximum likelihood's standard errors are known to be too small with 16 subjects.
    assert fit.coefficients["se"].between(0.95 * se, 1.2 * se).all()
