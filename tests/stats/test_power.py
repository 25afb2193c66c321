import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mien import InputError, UsageError
from mien.stats import mixed_model, simulate_power


def pilot(repeats=3):
    random, (subject, later) = np.random.default_rng(0), np.indices((10, 2, repeats))[:2]
    y = random.normal(size=(10, 1, 1)) + random.normal(0, 0.7, (10, 2, 1)) + 10
    y = y + random.normal(size=subject.shape)
    return pd.DataFrame({"subject": subject.ravel(), "condition": later.ravel(), "y": y.ravel()})


def test_power_is_that_of_the_paired_t_test_even_past_the_simulated_sizes():
    fit = mixed_model(pilot(), "y ~ condition")
    found = simulate_power(fit, effect=0.4, clips=[2], studies=240)
    subjects, variances = found.needed["subjects"][0], fit.variances
    sd = np.sqrt(2 * (variances["subject:condition"] + variances["Residual"] / 2))
    exact = stats.nct.sf(stats.t.ppf(0.975, subjects - 1), subjects - 1, 0.4 / sd * subjects**0.5)
    assert subjects > 40 and exact == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"effect": "big"}, "not possible"),
        ({"effect": 0}, "not possible"),
        ({"term": "breed"}, "it has condition"),
        ({"clips": [0]}, "1 to 50"),
        ({"clips": [3]}, "cannot tell what more clips"),
        ({"target": 1.0}, "0.5 to 0.99"),
    ],
)
def test_what_cannot_be_planned_is_refused(options, why):
    with pytest.raises((UsageError, InputError), match=why):
        simulate_power(mixed_model(pilot(1), "y ~ condition"), **options)
