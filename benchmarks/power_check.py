"""`mien power` against a direct simulation that shares no code with it but the fit.

Usage: python benchmarks/power_check.py [STUDIES]
Each pilot's variances are taken as true, and studies of the advised size are simulated from them.
"""

import sys

import numpy as np
from scipy.linalg import block_diag
from study_designs import DESIGNS, clips, is_b, normal, own

from mien.stats import mixed_model, simulate_power


def cells(random, pilot, subjects, repeats, effect):
    t, v = clips((subjects // 2,) * 2, 2, repeats), pilot.variances
    sds = np.sqrt([v["subject"], v["subject:condition"], v["Residual"]])
    return t.assign(y=effect * is_b(t, "group") + normal(random, t, *sds))


def slopes(random, pilot, subjects, repeats, effect):
    t = clips((subjects,), 6, repeats)
    covariance, day = block_diag(*pilot.solution.random_covariances), t["day"]
    start, slope = random.multivariate_normal([0, 0], covariance, subjects)[t["subject"]].T
    own_day = (day - day.mean()) / day.std() if pilot.simplified else day
    noise = random.normal(0, pilot.variances["Residual"] ** 0.5, len(t))
    return t.assign(y=start + slope * own_day + effect * day + noise)


def amounts(random, pilot, subjects, repeats, effect):
    t, v = clips((subjects // 2,) * 2, 2, repeats), pilot.variances
    subject, day = t["subject"].to_numpy(), t["day"].to_numpy()
    linear = own(random, v["subject"] ** 0.5, subject) + np.log(1.3) * is_b(t, "condition")
    linear += own(random, v["subject:condition"] ** 0.5, subject, day)
    return t.assign(y=np.exp(linear) * random.gamma(1 / v["Residual"], v["Residual"], len(t)))


CASES = [  # the pilot's design, the term, the effect, the clips, and the direct simulation
    ("opposite", "group", 0.8, 4, cells),
    ("days", "day", 0.2, 1, slopes),
    ("lively_group", "condition", "30%", 2, amounts),
]


def main(count=1000):
    random, misses = np.random.default_rng(0), 0
    for name, term, effect, repeats, direct in CASES:
        design = DESIGNS[name]
        options = {"formula": f"y ~ {design.formula}", "family": design.family}
        pilot = mixed_model(design.make(random, 0), **options)
        advice = simulate_power(pilot, term, effect=effect, clips=[repeats]).needed.iloc[0]
        subjects = int(advice["subjects"])
        studies = (direct(random, pilot, subjects, repeats, effect) for _ in range(count))
        p = [mixed_model(study, **options).anova.set_index("term")["p"][term] for study in studies]
        found = np.mean(np.less(p, 0.05))
        misses += abs(found - advice["power"]) > 0.05
        print(
            f"{name}, {term}: {subjects} subjects for {advice['power']:.1%}; directly {found:.1%}",
            flush=True,
        )
    return int(misses)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
