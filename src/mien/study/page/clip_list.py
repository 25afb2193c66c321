"""The report's clips: the player, a table of those used, and those left out. Rows lead to clips."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mien import report
from mien.report import Markup, heading, paragraph
from mien.report.player import player
from mien.study.page.results import StudyResults, each_once

_MAX_CHOICES = 200
_FORMATS = {**dict.fromkeys(("start", "end"), "{:.1f}".format), "steps": "{:.0f}".format}


def anchor(results: StudyResults, row: int) -> str:
    """The address of a row of clips.csv in the player, or "" if it has no frames to show."""
    return f"#clip-{row}" if row in results.sample.footage else ""


def linked(results: StudyResults, texts: pd.Series) -> pd.Series:
    """Texts, indexed like the clip table, as links to their clips."""
    targets = [anchor(results, row) for row in texts.index]
    links = [report.link(t, to) if to else t for t, to in zip(texts, targets, strict=True)]
    return pd.Series(links, texts.index, dtype=object)  # pandas' own strings would lose the markup


def title(row: dict[str, Any], repeated: bool = True) -> str:
    """A clip's name; the face and times tell the clips of one file apart."""
    stretch = f", {row['start']:.1f}\u2013{row['end']:.1f} s" * (row["end"] > row["start"])
    return row["file"] + f" #{row['individual']}{stretch}" * repeated


def clips(results: StudyResults) -> Iterator[str]:
    """The player, and the table of the clips that the statistics use."""
    sample = results.sample
    rows, repeated = sample.clips.to_dict("records"), sample.clips["file"].duplicated(keep=False)
    labels, values = _labels(results), _values(results)
    facts = {
        n: {
            "row": n,
            "title": title(rows[n], bool(repeated[n])),
            **_facts(rows[n], labels, values, results),
        }
        for n in sample.footage
    }
    if facts:
        yield player([(sample.footage[number], own) for number, own in facts.items()])
    if len(used := sample.included):
        times = ["start", "end"] if (used["end"] > used["start"]).any() else []
        names = ["file", "individual", *times, *labels, *values]
        names += ["steps"] if results.shown[0].is_movement else []
        shown = used[names].assign(file=linked(results, used["file"]))
        shown = shown.drop(columns=["individual"] * (used["individual"].nunique() == 1))
        if results.shown[0].is_movement and any(gaps := [_unmeasured(rows[n]) for n in used.index]):
            shown["note"] = ["; ".join(own) for own in gaps]
        percent = {coverage_column(results): "{:.0%}".format}
        caption = "The clips used. Click a file to see it, or a column's name to sort by it."
        table = report.table(shown, caption=caption, formats={**_FORMATS, **percent})
        yield Markup('<div id="clip-table">{}</div>').format(table)


def _labels(results: StudyResults) -> list[str]:
    return [name for name in ("subject", *results.sample.levels) if name in results.sample.clips]


def _values(results: StudyResults) -> list[str]:
    """The columns of the leading outcomes, and those that say how far to trust them."""
    table = results.sample.clips
    names = list(dict.fromkeys(measure.variable.column for measure in results.shown))
    names += ["noise_floor"] if "E_face" in names else []
    if not (table["end"] > table["start"]).any():
        return names
    return [*names, coverage_column(results)]


def coverage_column(results: StudyResults) -> str:
    """The column that says how much of each clip the leading outcome was measured in."""
    lead = results.shown[0].variable.column if results.shown else "D_face"
    if lead.startswith("E_"):
        return f"coverage_{lead[2:]}"
    return "coverage" if lead.startswith("D_") else "face_share"


def _unmeasured(row: dict[str, Any]) -> list[str]:
    """Which regions have no E in a clip that counts, and why."""
    regions: dict[str, list[str]] = {}
    for name, why in row.items():
        if name.startswith("reason_") and why:
            regions.setdefault(why, []).append(name.removeprefix("reason_"))
    return [f"no E for {', '.join(names)}: {why}" for why, names in regions.items()]


def _facts(
    row: dict[str, Any], labels: list[str], values: list[str], results: StudyResults
) -> dict[str, Any]:
    facts = [f"{name} {row[name]}" for name in labels]
    for name in values:
        share = name.startswith(("coverage", "face_share"))
        facts.append(f"{name} {f'{row[name]:.0%}' if share else report.format_number(row[name])}")
    facts += [f"left out: {row['excluded']}"] if row["excluded"] else _unmeasured(row)
    facts += results.remarks.get(row["file"], [])
    return {"facts": " \u00b7 ".join(facts), "used": not row["excluded"]}


def left_out(results: StudyResults) -> Iterator[str]:
    """Faces to pick from, the clips that do not count, and warnings about files."""
    excluded, sample = results.rows("excluded"), results.sample
    choices: dict[str, list[Markup]] = {}
    for row in sample.clips.itertuples():
        if (footage := sample.footage.get(row.Index)) and footage.thumbnail:
            picture = report.image(footage.thumbnail, f"individual {row.individual}")
            stretch = f", {row.start:.1f}\u2013{row.end:.1f} s" * (row.end > row.start)
            choices.setdefault(f"{row.file}{stretch}", []).append(picture)
    if choices:
        yield heading("Pick a face")
        yield paragraph(
            "Run mien review on the results folder and click the subject's face. Or put its number "
            "in the design's individual column, and rerun."
        )
    for name, pictures in list(choices.items())[:_MAX_CHOICES]:
        yield paragraph(report.strong(name)) + report.gallery(pictures)
    if len(excluded):
        counts = each_once(excluded)["excluded"].value_counts()
        yield report.bullets(f"{count} \u00d7 {why}" for why, count in counts[:10].items())
        rows = excluded.assign(file=linked(results, excluded["file"]))
        yield report.table(rows.rename(columns={"excluded": "why"}), formats=_FORMATS)
    if results.remarks:
        yield heading("Warnings about files")
        yield report.bullets(f"{name}: {'; '.join(own)}" for name, own in results.remarks.items())
