"""The clip player: its markup, and the data that player.js reads."""

from typing import Any

from mien.core.scheme import parse_scheme
from mien.measure.series import MIN_CONFIDENCE
from mien.report import Markup, asset, data_block, format_number
from mien.report.player import fair_size, shown_outlines, shown_points
from mien.study.page.results import StudyResults


def player(results: StudyResults) -> Markup:
    """A list of all clips that have frames, and one player for whichever is chosen."""
    sample = results.sample
    playable = [
        (row, source[0].playback, source[1])
        for row, source in zip(sample.clips.to_dict("records"), sample.sources, strict=True)
        if source and source[0].playback
    ]
    if not playable:
        return Markup()
    size = fair_size([playback for _, playback, _ in playable])
    schemes = list(dict.fromkeys(recording.scheme for _, _, recording in playable))
    repeated = set(sample.clips["file"][sample.clips["file"].duplicated()])
    clips = [
        {
            "title": _title(row, row["file"] in repeated),
            "facts": _facts(row, results),
            "used": not row["excluded"],
            "scheme": schemes.index(recording.scheme),
            "preview": recording.preview,
            "size": recording.size,
            **playback.within(size).packed(),
        }
        for row, playback, recording in playable
    ]
    data = {"clips": clips, "schemes": list(map(_drawing, schemes)), "threshold": MIN_CONFIDENCE}
    return Markup(asset("player.html")) + data_block("player-data", data)


def _title(row: dict[str, Any], one_of_several: bool) -> str:
    which = f" #{row['individual']}, {row['start']:.1f}\u2013{row['end']:.1f} s"
    return row["file"] + which * one_of_several


def _facts(row: dict[str, Any], results: StudyResults) -> str:
    labels = [name for name in ("subject", *results.sample.levels) if name in row]
    facts = [f"{name} {row[name]}" for name in labels]
    columns = [measure.variable.column for measure in results.shown]
    columns += ["noise_floor"] if "E_face" in columns else []
    facts += [f"{name} {format_number(row[name])}" for name in columns]
    facts += [f"coverage {row['coverage']:.0%}"] if row["end"] > row["start"] else []
    facts += [f"left out: {row['excluded']}"] if row["excluded"] else []
    return " \u00b7 ".join([*facts, *results.remarks.get(row["file"], [])])


def _drawing(text: str) -> dict[str, Any]:
    """A scheme's shown points: each one's region, and the lines that join them."""
    if not text:
        return {"regions": [], "outlines": []}
    scheme = parse_scheme(text)
    place = {point: number for number, point in enumerate(shown_points(scheme))}
    region = {point: n for n, members in enumerate(scheme.regions.values()) for point in members}
    return {
        "regions": [region[point] for point in place],
        "outlines": [[place[point] for point in line] for line in shown_outlines(scheme)],
    }
