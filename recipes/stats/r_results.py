"""Simulate a study, and store it with R's results as the fixtures of tests/stats/test_against_r.py.

Usage: python -m recipes.stats.r_results
Needs Rscript with lmerTest, glmmTMB, emmeans and jsonlite; results.json names their versions.
"""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from mien.stats import mixed_model

FOLDER = Path(__file__).parents[2] / "tests/stats/r_results"


def study():
    """16 subjects of 8 litters in two groups, three conditions, five days, a third of it lost."""
    random = np.random.default_rng(0)
    subject, condition, day = np.indices((16, 3, 5)).reshape(3, -1)
    count, observer = len(day), random.integers(4, size=len(day))

    def own(sd, *codes):
        return random.normal(0, sd, [code.max() + 1 for code in codes])[codes]

    fixed = 0.3 * (subject < 6) + 0.2 * condition
    shared = own(0.8, subject) + own(0.6, subject, condition) + own(0.7, subject // 2)
    seconds = (10 ** random.uniform(0.5, 2, count)).round(1)
    linear = fixed + own(0.4, subject) + own(0.25, subject, condition)
    slopes = 0.1 + own(0.4, subject)
    table = {
        "subject": [f"s{number}" for number in subject],
        "litter": [f"l{number}" for number in subject // 2],
        "observer": [f"o{number}" for number in observer],
        "group": np.where(subject < 6, "a", "b"),
        "condition": np.array(["called", "play", "rest"])[condition],
        "day": day + 1,
        "age": random.uniform(1, 12, 16)[subject],
        "seconds": seconds,
        "y": fixed + shared + own(0.5, observer) + random.normal(size=count),
        "trend": shared + slopes * day + own(0.5, subject, day) + random.normal(size=count),
        "noise": random.normal(size=count),
        "mean": linear + random.normal(size=count) * np.sqrt(0.2 + 4 / seconds),
        "blinks": random.poisson(seconds * np.exp(linear) / 8),
        "licks": random.poisson(seconds * np.exp(linear) / 8 * random.gamma(4, 1 / 4, count)),
        "share": random.binomial(np.ceil(seconds).astype(int), expit(linear - 1))
        / np.ceil(seconds),
        "amount": np.exp(linear) * random.gamma(5, 1 / 5, count),
    }
    return pd.DataFrame(table)[random.random(count) > 1 / 3]


def dispersions():
    """The two parts of the residual that mien finds for the blinks, then for the shares."""
    clips = pd.read_csv(FOLDER / "clips.csv")
    for outcome, family in (("blinks", "count"), ("share", "share")):
        formula = f"{outcome} ~ group * condition"
        fit = mixed_model(clips, formula, family=family, exposure="seconds")
        yield from map(str, fit.solution.residual_parts)


if __name__ == "__main__":
    study().to_csv(FOLDER / "clips.csv", index=False, float_format="%.4f", lineterminator="\n")
    script = Path(__file__).with_suffix(".R")
    subprocess.run(["Rscript", script, *dispersions()], cwd=FOLDER, check=True)
