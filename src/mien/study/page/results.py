"""All that a study's report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mien.core.edits import Edit
from mien.study.analysis import Analysis, featured
from mien.study.clip_table import Sample
from mien.study.outcomes import BESIDE, PRIMARY, Response


def each_once(clips: pd.DataFrame) -> pd.DataFrame:
    """A row for each clip. In clips.csv, one that waits for a pick has a row for every face."""
    same = clips.filter(["file", "start", "end", "subject", "excluded"]).duplicated()
    return clips[~same | (clips["excluded"] == "")]


def tally(clips: pd.DataFrame) -> str:
    """How many clips are used, as in "10 of 14"."""
    return f"{(clips['excluded'] == '').sum()} of {len(each_once(clips))}"


@dataclass(frozen=True)
class StudyResults:
    """`tables` are those of stats/, and `remarks` the warnings about each file."""

    sample: Sample
    analysis: Analysis
    tables: dict[str, pd.DataFrame]
    warnings: list[str]
    remarks: dict[str, list[str]]
    edits: Sequence[Edit] = ()

    @property
    def shown(self) -> list[Response]:
        """The one or two outcomes that get sentences and figures of their own."""
        measures = self.sample.measures
        leading = [measure for measure in measures if measure.family in (PRIMARY, BESIDE)]
        return featured(self.analysis) or leading or measures[:2]

    def rows(self, table: str, **equal: str) -> pd.DataFrame:
        """A table's rows with the given values; none if there is no such table."""
        rows = self.tables.get(table, pd.DataFrame(columns=list(equal)))
        for column, value in equal.items():
            rows = rows[rows[column] == value]
        return rows
