"""Each clip's behaviours along its time, and what the report must say about them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mien import report
from mien.behaviour.definitions import Definition
from mien.core.events import Spans, merged, without
from mien.report import Markup, paragraph
from mien.study.clip_events import ClipEvents
from mien.study.clip_signals import split_total
from mien.study.clip_table import Sample
from mien.study.design import CLIP_KEY
from mien.study.page.clip_list import anchor, title
from mien.study.page.results import StudyResults

UNPROVEN = "unproven"
_LEFT, _WIDTH, _ROW = 90, 360, 12  # pixels
_MOST_UNFOLDED = 24  # clips
_STYLE = Markup(
    "<style>.ethograms figure { width: 29rem; max-width: 100%; break-inside: avoid; }"
    "@media print { .ethograms figure { width: 48%; } }"
    ".ethograms svg { display: block; font-size: 10px; fill: var(--muted); }"
    ".ethograms path { fill: none; stroke: var(--accent); stroke-width: 9; }"
    ".ethograms .seen { stroke: var(--line); stroke-width: 1; }"
    ".ethograms .unseen { stroke: #c9ced6; stroke-dasharray: 1; }</style>"
)


def definitions(sample: Sample) -> list[Definition]:
    """Those by which mien found the study's events."""
    return list(dict.fromkeys(way for clip in sample.events.values() for way in clip.ways))


def _analysed(sample: Sample) -> dict[str, tuple[str, str]]:
    """The behaviour and the kind of total of each outcome that is one."""
    totals = {measure.name: split_total(measure.variable.column) for measure in sample.measures}
    return {name: total for name, total in totals.items() if total and sample.events}


def event_flags(sample: Sample) -> Iterator[str]:
    """What to read first, if behaviours are outcomes."""
    analysed = _analysed(sample)
    names = {behaviour for behaviour, _ in analysed.values()}
    if weak := sorted({way.name for way in definitions(sample) if not way.proven} & names):
        yield (
            f"mien's detection of {', '.join(weak)} is {UNPROVEN} on real video. Code some clips "
            "yourself, and compare with mien agreement, before you rely on it."
        )
    for name, (behaviour, total) in analysed.items():
        counts = sample.clips[~sample.barred].get(f"{behaviour}_count", pd.Series()).dropna()
        if total == "latency" and (never := (counts == 0).sum()):
            yield (
                f"{name} is only of the clips in which it happened; {never} of {len(counts)} had "
                f"no {behaviour}. Read it beside {behaviour}_rate."
            )


def event_methods(sample: Sample) -> Iterator[str]:
    """Sentences for the methods paragraph."""
    if names := {behaviour for behaviour, _ in _analysed(sample).values()}:
        ways = [way for way in definitions(sample) if way.name in names]
        if ways:
            told = "; ".join(f"{way.name}: {way.description or 'as we defined it'}" for way in ways)
            yield f"Behaviours were detected automatically ({told})."
        else:
            yield f"We coded {', '.join(sorted(names))} ourselves."
        yield (
            "Rates and shares are of the time in which a behaviour could be seen, and latencies "
            "run from a clip's start to the first event."
        )


def ethograms(results: StudyResults) -> Iterator[str]:
    """A strip for each clip, and the behaviours' definitions."""
    sample = results.sample
    if not sample.events:
        return
    yield paragraph(
        "A bar is an event. Hatching is time in which the behaviour could not have been seen, "
        "which never counts as its absence. behaviours.csv lists both; clips.csv has the totals."
    )
    if ways := definitions(sample):
        rows = [(w.name, w.description, w.facs, "" if w.proven else UNPROVEN) for w in ways]
        yield report.table(
            pd.DataFrame(rows, columns=["behaviour", "definition", "FACS", "note"]),
            caption=f"An {UNPROVEN} behaviour, marked * below, has not been shown to agree with an "
            "independent coding of real video.",
        )
    repeated, figures = sample.clips["file"].duplicated(keep=False), []
    clips = sample.clips[CLIP_KEY].to_dict("records")
    for number, clip in sample.events.items():
        name, target = (
            title(clips[number], bool(repeated[number])),
            anchor(results, number),
        )
        caption = report.link(name, target) if target else name
        figure = Markup("<figure><figcaption>{}</figcaption>{}</figure>")
        figures.append(figure.format(caption, _strip(clip)))
    strips = Markup('{}<div class="ethograms">{}</div>').format(_STYLE, report.gallery(figures))
    few = len(figures) <= _MOST_UNFOLDED
    yield strips if few else report.details(f"The ethograms of {len(figures)} clips", strips)


def _strip(clip: ClipEvents) -> Markup:
    start, end = clip.windows[0, 0], clip.windows[-1, 1]
    weak = {way.name for way in clip.ways if not way.proven}

    def bars(spans: Spans, row: int) -> str:
        pixels = np.round(_LEFT + (spans - start) / (end - start) * _WIDTH)
        pixels[:, 1] = np.maximum(pixels[:, 1], pixels[:, 0] + 2)
        return "".join(f"M{a:.0f} {_ROW * row + 6}H{b:.0f}" for a, b in merged(pixels, 0.5))

    whole, rows = np.array([[start, end]]), list(enumerate(clip.coding.items()))
    paths = (
        "".join(bars(bouts.seen, row) for row, (_, bouts) in rows),
        "".join(bars(without(whole, bouts.seen), row) for row, (_, bouts) in rows),
        "".join(bars(bouts.spans, row) for row, (_, bouts) in rows),
    )
    labels = [(0, row, name[:16] + "*" * (name in weak)) for row, (name, _) in rows]
    labels += [(_LEFT, len(rows), f"{start:.1f}"), (_LEFT + _WIDTH - 25, len(rows), f"{end:.1f} s")]
    text = Markup('<text x="{}" y="{}">{}</text>')
    return Markup(
        '<svg role="img" aria-label="ethogram" viewBox="0 0 {} {}"><path class="seen" d="{}"/>'
        '<path class="unseen" d="{}"/><path d="{}"/>{}</svg>'
    ).format(
        _LEFT + _WIDTH + 15,
        _ROW * (len(rows) + 1),
        *paths,
        Markup().join(text.format(x, _ROW * row + 9, words) for x, row, words in labels),
    )
