"""An audit's tables."""

from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from mien.audit.flips import flip_table
from mien.audit.scoring import comparison_table, confusion_table, drop_table, score_table
from mien.audit.verdicts import verdict_table
from mien.io.tables import write_csv


@dataclass(frozen=True)
class Results:
    """Each table is saved as `<name>.csv`. `problems` lists what could not be read or asked."""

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

    def save(self, folder: Path) -> None:
        """Write the tables that have rows, and remove an earlier run's others."""
        for name in TABLES:
            if len(table := getattr(self, name)):
                write_csv(table, folder / f"{name}.csv")
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)


TABLES = [field.name for field in fields(Results) if field.name != "problems"]


def analyse(
    answers: pd.DataFrame, baseline_answers: pd.DataFrame, problems: list[str], seed: int
) -> Results:
    """Everything that follows from the answers."""
    scores, flips = score_table(answers, seed), flip_table(answers, seed)
    return Results(
        answers=answers,
        scores=scores,
        confusion=confusion_table(answers),
        comparisons=comparison_table(answers, seed),
        drops=drop_table(answers, seed),
        flips=flips,
        verdicts=verdict_table(scores, flips) if len(scores) else pd.DataFrame(),
        baseline_answers=baseline_answers,
        baselines=score_table(baseline_answers, seed).drop(
            columns=["prompt", "scene", "errors"], errors="ignore"
        ),
        problems=problems,
    )
