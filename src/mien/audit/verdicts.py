"""From answers to verdicts: how often a scene changes the class, beyond what the controls do."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from mien.audit.scenes import CONTROLS, ORIGINAL, swaps_background
from mien.audit.scoring import (
    RUN,
    comparison_table,
    confusion_table,
    drop_table,
    estimate,
    mcnemar,
    ratio,
    replied,
    resampled_totals,
    score_table,
    split,
)
from mien.report import p_equals
from mien.stats.mixed import holm

_MEASURES = ("control_flips", "excess", "excess_low", "excess_high", "toward", "toward_gain", "p")

ALPHA = 0.05
COLLAPSED = 0.75
FEWEST_ANSWERED = 0.5
TOLERATED_EXCESS = 0.10

HEADLINES = {
    "background": "The background changes its answers.",
    "dog": "It reads the dog.",
    "guessing": "The background does not move it, but it is no better than chance.",
    "unclear": "Not settled.",
    "none": "No verdict.",
}


def predictions_by_scene(rows: pd.DataFrame) -> pd.DataFrame:
    """One model's and prompt's predictions: a row for each file and a column for each scene."""
    runs = split(rows, ["scene"])
    return pd.DataFrame({run["scene"]: replied(each)["prediction"] for run, each in runs})


def flip_table(answers: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A row for each altered scene. A flip is a change from one class to another.

    Only pictures that got a class in the original, the scene and the controls are compared.
    `p_holm` is adjusted over the scenes that swap the background, on which the verdict rests.
    """
    found = []
    for run, rows in split(answers):
        predictions = predictions_by_scene(rows)
        subjects = rows.groupby("file")["subject"].first()
        scenes = [scene for scene in predictions if scene != ORIGINAL]
        tests = [_flips(predictions, subjects, scene, seed) for scene in scenes]
        swaps = list(map(swaps_background, scenes))
        adjusted = holm(np.where(swaps, np.array([test["p"] for test in tests], float), np.nan))
        shown = rows["scene"].value_counts()
        found += [
            {**run, "scene": scene, "pictures": shown[scene], **test, "p_holm": p}
            for scene, test, p in zip(scenes, tests, adjusted, strict=True)
        ]
    return pd.DataFrame(found)


def _flips(predictions: pd.DataFrame, subjects: pd.Series, scene: str, seed: int) -> dict:
    controls = [] if scene in CONTROLS else [name for name in CONTROLS if name in predictions]
    given = predictions[[ORIGINAL, scene, *controls]].dropna()
    flipped, subjects = given.ne(given[ORIGINAL], axis=0), subjects[given.index]
    result = {"compared": len(given), "flips": flipped[scene].mean()}
    result |= dict.fromkeys(_MEASURES, np.nan)
    if not controls or given.empty:
        return result
    control = max(reversed(controls), key=lambda name: flipped[name].sum())
    pairs = np.c_[flipped[scene].astype(int) - flipped[control].astype(int), np.ones(len(given))]
    excess = estimate("excess", ratio(*resampled_totals(pairs, subjects, seed).T))
    # A bootstrap cannot draw what was never seen: no flip among n subjects still allows this share.
    unseen = 1 - 0.05 ** (1 / subjects.nunique())
    excess["excess_high"] = min(1.0, np.fmax(excess["excess_high"], excess["excess"] + unseen))
    gains = given[scene].value_counts().sub(given[control].value_counts(), fill_value=0)
    if excess["excess"] > 0 and gains.max() > 0:
        result |= {"toward": gains.sort_index().idxmax(), "toward_gain": gains.max() / len(given)}
    # The scene must differ from both controls, so the larger p counts.
    p = max(mcnemar(flipped[scene], flipped[name], subjects) for name in controls)
    return result | excess | {"control_flips": flipped[control].mean(), "p": p}


def verdict_table(scores: pd.DataFrame, flips: pd.DataFrame) -> pd.DataFrame:
    """For each data set, model and prompt: a key of `HEADLINES`, and the reason."""
    found = []
    for run, rows in split(scores):
        own = flips[(flips[RUN[:3]] == pd.Series(run)).all(axis=1)] if len(flips) else flips
        verdict, reason = _judge(rows[rows["scene"] == ORIGINAL].iloc[0], own)
        found.append({**run, "verdict": verdict, "reason": reason})
    return pd.DataFrame(found)


def _judge(original: pd.Series, flips: pd.DataFrame) -> tuple[str, str]:
    if obstacle := _obstacle(original, list(flips.get("scene", []))):
        return "none", obstacle
    swaps = flips[flips["scene"].map(swaps_background)]
    guilty = swaps[(swaps["p_holm"] < ALPHA) & (swaps["excess"] > 0)]
    if len(guilty):
        worst = guilty.loc[guilty["excess"].idxmax()]
        toward = f', most often toward "{worst["toward"]}"' if pd.notna(worst["toward"]) else ""
        return "background", (
            f'With the same dog in the scene "{worst["scene"]}", {worst["flips"]:.0%} of its '
            f"answers change{toward}, against {worst['control_flips']:.0%} in the controls "
            f"({p_equals(worst['p_holm'])}). {len(guilty)} of {len(swaps)} scenes have an effect."
        )
    if len(thin := swaps[swaps["compared"] < FEWEST_ANSWERED * swaps["pictures"]]):
        scene = thin["scene"].iloc[0]
        return "none", f'Most pictures in the scene "{scene}" could not be compared.'
    bound = swaps["excess_high"].max()
    if bound > TOLERATED_EXCESS:
        return "unclear", (
            f"No scene is shown to change its answers, but one might change up to {bound:.0%} "
            "more than the controls do. Audit more pictures or subjects."
        )
    return "dog" if original["accuracy_low"] > original["chance"] else "guessing", (
        f"No new background changes more than {bound:.0%} of its answers beyond the controls "
        f"(upper confidence limit). It is right on {original['accuracy']:.0%}; chance is "
        f"{original['chance']:.0%}."
    )


def _obstacle(original: pd.Series, scenes: list[str]) -> str:
    if 1 - original["errors"] / original["pictures"] < FEWEST_ANSWERED:
        return f"{original['errors']} of {original['pictures']} originals have no usable reply."
    if original["answered"] < FEWEST_ANSWERED:
        return f"It names a class for only {original['answered']:.0%} of the pictures."
    if original["collapse"] >= COLLAPSED:
        return (
            f'Its answers collapse to one class, "{original["commonest"]}" '
            f"(collapse index {original['collapse']:.2f})."
        )
    if not (set(CONTROLS) <= set(scenes) and any(map(swaps_background, scenes))):
        return "No dog was shown on a new background, with both controls."
    return ""


@dataclass(frozen=True)
class Results:
    """An audit's tables. Each one that has rows is also saved as `<name>.csv`.

    Shares are 0 to 1. A column's `_low` and `_high` are its 95% interval, by a bootstrap of
    subjects.

    Attributes:
        answers: A row for each data set, model, prompt, scene and file: its `label`, the raw
            `text`, and the `prediction` or the `error`.
        scores: A row for each data set, model, prompt and scene: `accuracy`, `macro_f1` and others.
        confusion: For each of those rows, the `count` of each `label` and `prediction`.
        comparisons: Models, prompts and scenes in pairs, second less first.
        drops: The fall in skill from one data set to another.
        flips: For each scene, the share of answers that change, and its `excess` over the controls.
        verdicts: A row for each data set, model and prompt: a `verdict` and its `reason`.
        baseline_answers: The supervised baselines' predictions, in the form of `answers`.
        baselines: Their scores.
        problems: What could not be read or asked.

    Examples:
        >>> import tempfile, PIL.Image
        >>> from pathlib import Path
        >>> from mien.audit import Audit, Design, FunctionModel
        >>> with tempfile.TemporaryDirectory() as home:
        ...     for label in ("happy", "sad"):
        ...         (folder := Path(home, "dogs", label)).mkdir(parents=True)
        ...         PIL.Image.new("RGB", (32, 32)).save(folder / "1.png")
        ...     models = [FunctionModel("cheerful", lambda rgb: "Joyful!")]
        ...     design = Design(only=["original"], baselines=[])
        ...     results = Audit(folder.parent, models, Path(home, "out"), design).run()
        >>> results.answers[["label", "prediction"]].values.tolist()
        [['happy', 'happy'], ['sad', 'happy']]
    """

    answers: pd.DataFrame
    scores: pd.DataFrame
    confusion: pd.DataFrame
    comparisons: pd.DataFrame
    drops: pd.DataFrame
    flips: pd.DataFrame
    verdicts: pd.DataFrame
    baseline_answers: pd.DataFrame
    baselines: pd.DataFrame
    problems: list[str]


TABLES = [field.name for field in fields(Results) if field.name != "problems"]


def analyse(
    answers: pd.DataFrame, baseline_answers: pd.DataFrame, problems: list[str], seed: int
) -> Results:
    """Everything that follows from the answers."""
    scores, flips = score_table(answers, seed), flip_table(answers, seed)
    baselines = score_table(baseline_answers, seed)
    return Results(
        answers=answers,
        scores=scores,
        confusion=confusion_table(answers),
        comparisons=comparison_table(answers, seed),
        drops=drop_table(answers, seed),
        flips=flips,
        verdicts=verdict_table(scores, flips),
        baseline_answers=baseline_answers,
        baselines=baselines.drop(columns=["prompt", "scene", "errors"], errors="ignore"),
        problems=problems,
    )
