"""Rerun a published study from its public landmark files, and set our figures beside its tables.

Martvel et al. (2025), BMC Veterinary Research 21, 372. Data: github.com/martvelge/dog_dynamics
Usage: python examples/rerun_paper.py LANDMARK_FOLDER RESULTS_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from mien.stats import mixed_model
from mien.study import run_study

REGIONS = ["face", "left_eye", "right_eye", "nose_mouth", "left_ear", "right_ear"]
CONDITIONS = ["stranger", "called", "play", "separation"]
BREEDS = {"B": "BT", "C": "JRT"}  # by the first letter of the dog's code

# The paper's figures, by region. A p-value of 0 stands for its "< 0.001".
MEANS = {
    ("JRT", "all"): [3.55, 2.29, 2.38, 3.16, 4.96, 4.90],
    ("BT", "all"): [1.79, 1.77, 1.67, 1.65, 1.99, 2.02],
    ("BT", "stranger"): [2.29, 1.97, 2.13, 2.10, 2.54, 2.57],
    ("BT", "called"): [1.60, 1.42, 1.61, 1.43, 1.88, 1.90],
    ("BT", "play"): [1.94, 1.79, 1.86, 1.90, 2.01, 2.07],
    ("BT", "separation"): [1.59, 1.59, 1.59, 1.38, 1.89, 1.70],
    ("JRT", "stranger"): [3.45, 2.38, 2.45, 3.12, 4.62, 4.76],
    ("JRT", "called"): [3.06, 1.99, 2.12, 2.58, 4.68, 4.34],
    ("JRT", "play"): [4.24, 2.77, 2.85, 3.93, 5.74, 5.78],
    ("JRT", "separation"): [3.27, 2.26, 2.39, 2.85, 4.38, 4.72],
}
BREED_P = {
    "all": [0, 0.002, 0.003, 0, 0, 0],
    "play": [0, 0.002, 0.001, 0, 0, 0],
    "separation": [0.002, 0.072, 0.042, 0.003, 0.007, 0],
    "stranger": [0.115, 0.345, 0.416, 0.195, 0.031, 0.029],
    "called": [0, 0.015, 0.019, 0.006, 0, 0],
}
CONDITION_P = {  # the F test, then each condition against stranger
    ("BT", "any"): [0.058, 0.121, 0.077, 0.009, 0.32, 0.087],
    ("BT", "called"): [0.028, 0.029, 0.035, 0.016, 0.112, 0.085],
    ("BT", "play"): [0.254, 0.493, 0.282, 0.494, 0.178, 0.178],
    ("BT", "separation"): [0.017, 0.114, 0.023, 0.005, 0.099, 0.013],
    ("JRT", "any"): [0.006, 0.002, 0.005, 0.001, 0.062, 0.04],
    ("JRT", "called"): [0.257, 0.049, 0.098, 0.113, 0.928, 0.420],
    ("JRT", "play"): [0.025, 0.056, 0.046, 0.026, 0.044, 0.049],
    ("JRT", "separation"): [0.597, 0.569, 0.755, 0.441, 0.648, 0.941],
}
SIDES = [("BT", "eye"), ("JRT", "eye"), ("BT", "ear"), ("JRT", "ear")]
SLOPES = {
    "called": [0.80, 0.93, 0.91, 0.63],
    "play": [0.77, 0.82, 0.88, 0.75],
    "separation": [0.85, 0.99, 0.73, 0.50],
    "stranger": [0.88, 0.96, 1.04, 0.71],
}


def design_of(folder):
    """The files are named condition_dog_number.csv."""
    rows = []
    for path in sorted(folder.rglob("*.csv")):
        condition, _, rest = path.stem.lower().partition("_")
        dog = rest.partition("_")[0].upper()
        if condition in CONDITIONS and dog[:1] in BREEDS:
            rows.append((path.relative_to(folder).as_posix(), dog, BREEDS[dog[0]], condition))
    return pd.DataFrame(rows, columns=["file", "subject", "group", "condition"])


def subset(clips, group="all", condition="all"):
    wanted = {"group": group, "condition": condition}
    for column, level in wanted.items():
        clips = clips if level == "all" else clips[clips[column] == level]
    return clips


def paper_model(clips, outcome, factor):
    """The paper's model has the dog's intercept and no other random term."""
    reference = {"group": "JRT", "condition": "stranger"}
    return mixed_model(clips, f"{outcome} ~ {factor} + (1|subject)", reference=reference)


def condition_p(clips, outcome, condition):
    fit = paper_model(clips, outcome, "condition")
    if condition == "any":
        return fit.anova["p"][0]
    return fit.coefficients.set_index("term")["p"][f"condition{condition}"]


def show(title, columns, paper, ours, *, tests=False):
    """A Markdown table of "paper / ours". Tests that fall on different sides of 0.05 are bold."""
    print(f"\n### {title}\n\n| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    differing = 0
    for key, row in paper.items():
        cells = []
        for theirs, own in zip(row, ours[key], strict=True):
            text = f"{theirs:.2f} / {own:.2f}"
            if tests:
                text = f"{theirs or '< 0.001'} / " + (
                    "< 0.001" if own < 0.001 else f"{own:.{2 + (own < 0.1)}f}"
                )
            differs = tests and (theirs < 0.05) != (own < 0.05)
            cells.append(f"**{text}**" if differs else text)
            differing += differs
        print(f"| {key if isinstance(key, str) else ', '.join(key)} | {' | '.join(cells)} |")
    if tests:
        print(f"\n{differing} of {len(paper) * len(columns)} tests disagree at 0.05.")


def compare(clips):
    outcomes = [f"D_{region}" for region in REGIONS]
    means = {key: subset(clips, *key)[outcomes].mean().tolist() for key in MEANS}
    show("Mean D (Tables 1-7)", REGIONS, MEANS, means)
    cells = [key for key in MEANS if key[1] != "all"]
    theirs, ours = (np.ravel([table[key] for key in cells]) for table in (MEANS, means))
    apart = np.abs(ours / theirs - 1)
    r = np.corrcoef(theirs, ours)[0, 1]
    print(
        f"\nOver the {len(ours)} breed-by-condition cells r = {r:.3f};"
        f" the median deviation is {np.median(apart):.0%} and the largest {apart.max():.0%}."
    )
    breed = {
        key: [paper_model(subset(clips, condition=key), y, "group").anova["p"][0] for y in outcomes]
        for key in BREED_P
    }
    show("p for breed (Tables 1 and 4-7)", REGIONS, BREED_P, breed, tests=True)
    within = {
        (group, condition): [condition_p(subset(clips, group), y, condition) for y in outcomes]
        for group, condition in CONDITION_P
    }
    show("p for condition (Tables 2 and 3)", REGIONS, CONDITION_P, within, tests=True)
    slopes = {
        key: [
            paper_model(subset(clips, group, key), f"D_left_{part}", f"D_right_{part}")
            .coefficients["estimate"]
            .iloc[1]
            for group, part in SIDES
        ]
        for key in SLOPES
    }
    show("Slope of left on right (Table 9)", [" ".join(side) for side in SIDES], SLOPES, slopes)


def main(landmarks, out):
    with tempfile.TemporaryDirectory() as folder:
        design_of(Path(landmarks)).to_csv(Path(folder, "design.csv"), index=False)
        study = run_study([landmarks], out, design=Path(folder, "design.csv"))
    compare(study.clips[study.clips["excluded"] == ""])
    print(f"\nmien's own analysis of these clips is in {study.report}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
