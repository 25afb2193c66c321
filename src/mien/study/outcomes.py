"""Which outcomes a study analyses, which model suits each, and which are adjusted together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from mien.batch.cache import load_tracks
from mien.batch.inputs import Input
from mien.batch.options import LoadOptions
from mien.core.errors import MienError, UsageError, collecting_notices
from mien.core.tracks import scheme_of
from mien.stats.formula import Variable
from mien.study.clip_events import Behaviours
from mien.study.clip_signals import (
    BLINK_RATE,
    OF_EVENTS,
    SEEN,
    TESTED_AS,
    SignalKey,
    fitted_signals,
    signal_series,
    split_total,
)

MOVEMENT_UNITS = "% of eye distance per 1/25 s"
PRIMARY, BESIDE = "primary", "beside"  # the two families that are not adjusted
_LABELS = {"E_face": "facial movement (E)", "D_face": "the published measure (D)"}


@dataclass(frozen=True)
class Response:
    """An outcome. Tests of one term are Holm-adjusted over the outcomes of one `family`.

    `kind` is what `mixed_model` calls its family.
    """

    variable: Variable
    family: str
    units: str
    kind: str = "mean"

    @property
    def name(self) -> str:
        """As in a formula."""
        return str(self.variable)

    @property
    def label(self) -> str:
        """As in a sentence."""
        return _LABELS.get(self.name, self.name)

    @property
    def is_movement(self) -> bool:
        """Whether it is E or D."""
        return is_movement(self.variable.column)


def is_movement(column: str) -> bool:
    """Whether a column of clips.csv is E or D of a region."""
    return column.startswith(("E_", "D_"))


def weight_columns(rows: pd.DataFrame, column: str) -> list[str]:
    """The columns whose product says how much of each clip a value was measured in."""
    kind, _, region = column.partition("_")
    if kind == "E" and f"coverage_{region}" in rows:
        return [f"coverage_{region}", "duration"]
    if (total := split_total(column)) and f"{total[0]}_{SEEN}" in rows:
        return [f"{total[0]}_{SEEN}"]
    return ["steps" if kind in ("D", "E") else "frames"]


def choose_measures(
    asked: Sequence[Variable], table: pd.DataFrame, signals: Mapping[SignalKey, str]
) -> list[Response]:
    """The outcomes that were asked for, or the usual ones; the primary one, if any, comes first."""
    moves = filter(is_movement, table)
    known = {name: Response(Variable(name), name[0], MOVEMENT_UNITS, "amount") for name in moves}
    known |= {n: Response(Variable(n), s.family, s.units, _kind(s)) for s, n in signals.items()}
    known = {name: measure for name, measure in known.items() if table[name].notna().any()}

    def clips_with(measures: list[Response]) -> int:
        return table[[measure.name for measure in measures]].notna().any(axis=1).sum()

    plain = {name for signal, name in signals.items() if name.endswith(signal.name)}
    families: dict[str, list[Response]] = {}
    for name, measure in known.items():
        if measure.is_movement or name in plain:
            families.setdefault(measure.family, []).append(measure)
    for usual, stem in (("action_units", "action_unit"), ("emotions", "emotion")):
        # Tools score these on several scales. The usual name means the one that most clips have.
        scales = [name for name in families if name.startswith(stem) and "presence" not in name]
        if scales:
            families[usual] = max((families[name] for name in scales), key=clips_with)
            labels = {name: signal.label for signal, name in signals.items()}
            known = {labels[measure.name]: measure for measure in families[usual]} | known
    _by_time_seen(known, families, signals)
    if asked and known:
        return _asked(asked, known, families, table)
    expressions = [*families.get("action_units", []), *families.get("emotions", [])]
    # E is withheld where the pixels do not confirm it, so a study may have D alone.
    faces = [known[name] for name in _LABELS if name in known]
    still = table[list(signals.values())].notna().any(axis=1) & (table["reason"] != "")
    still &= (table["scheme"] == "") | table["rate"].isna()
    if clips_with(faces) < max(1, still.sum()):
        if not still.any():
            return []
        return (
            expressions
            or families.get("measures")
            or [m for f, own in families.items() if f not in OF_EVENTS for m in own]
        )
    whole = [replace(m, family=role) for m, role in zip(faces, (PRIMARY, BESIDE), strict=False)]
    regions = [m for letter in "ED" for m in families.get(letter, []) if m.name not in _LABELS]
    return [*whole, *regions, *expressions]


def _by_time_seen(
    known: dict[str, Response],
    families: dict[str, list[Response]],
    signals: Mapping[SignalKey, str],
) -> None:
    """Counts and durations grow with the time seen, so they are tested as rates and shares."""
    columns = {(key.label, key.source): name for key, name in signals.items()}
    for key, name in signals.items():
        behaviour, _, total = key.label.rpartition("_")
        if key.family in OF_EVENTS and total in TESTED_AS and name in known:
            known[name] = known[columns[f"{behaviour}_{TESTED_AS[total]}", key.source]]
            families[key.family] = families.get(f"{TESTED_AS[total]}s", [])
        elif key.family == SEEN:
            known.pop(name, None)
    families.pop(SEEN, None)
    if BLINK_RATE in known and "measures" in families:
        families["measures"].append(known[BLINK_RATE])


def _kind(signal: SignalKey) -> str:
    if signal.family == "rates":
        return "rate"
    return (
        "share" if signal.family in ("states", "shares") or "presence" in signal.family else "mean"
    )


def _asked(
    asked: Sequence[Variable],
    known: dict[str, Response],
    families: dict[str, list[Response]],
    table: pd.DataFrame,
) -> list[Response]:
    """The first name is primary, unless it names a whole family; the rest are adjusted together."""
    singles = {name.casefold(): measure for name, measure in known.items()}
    groups = {name.casefold(): members for name, members in families.items()}
    chosen: dict[Variable, Response] = {}
    for variable in asked:
        key = variable.column.casefold()
        if key not in singles | groups or variable.transform == "factor":
            raise UsageError(
                f'no outcome "{variable.column}" is measured. There are the families '
                f"{', '.join(families)}, and singly {', '.join(known)}"
            )
        for measure in groups.get(key) or [singles[key]]:
            own = replace(variable, column=measure.variable.column)
            lowest = table[own.column].min()
            if own.transform and (lowest < 0 or (lowest == 0 and own.transform == "log")):
                raise UsageError(f"{own} needs positive values, and the lowest is {lowest:g}")
            family = "others" if chosen or key in groups else PRIMARY
            if own != measure.variable:
                units = f"{own.transform or 'standard score'} of {measure.units}"
                chosen.setdefault(own, Response(own, family, units))
            chosen.setdefault(own, replace(measure, family=family))
    return list(chosen.values())


def check_outcomes(
    asked: Sequence[Variable], inputs: Sequence[Input], load: LoadOptions, behaviours: Behaviours
) -> None:
    """Refuse, before any tracking, a name that neither the model nor any track file would give."""
    moves: dict[str, None] = {}
    signals: dict[SignalKey, str] = {}
    refusal = None
    # A second tool's column is named for it, as in "AU12 (OpenFace, 0-5)".
    names = [replace(v, column=v.column.partition(" (")[0]) for v in asked]
    for tracks in _examples(inputs, load) if asked else ():
        scheme = scheme_of(tracks) if "position" in tracks and "scheme" in tracks.attrs else None
        moves |= (
            {f"{k}_{region}": None for k in "ED" for region in scheme.regions} if scheme else {}
        )
        first = tracks.isel(time=slice(1))
        series = signal_series(first, scheme, fitted_signals(first, scheme, derive=True))
        signals |= {key: key.name for key in (*series, *behaviours.keys(tracks))}
        table = pd.DataFrame(1.0, [0], list(moves | dict.fromkeys(signals.values())))
        renamed = {f"{key.family}_{key.name}".casefold() for key in signals}
        try:
            if unknown := [v for v in names if v.column.casefold() not in renamed]:
                choose_measures(unknown, table.assign(reason="", scheme="", rate=1.0), signals)
            return
        except UsageError as error:
            refusal = error
    if refusal:
        raise refusal


def _examples(inputs: Sequence[Input], load: LoadOptions) -> Iterator[xr.Dataset]:
    """What the model gives for a blank picture, then each track file that can be read."""
    if not all(entry.is_tracks for entry in inputs):
        from mien.tracking.detection import detect

        yield detect(np.zeros((64, 64, 3), np.uint8), **asdict(load.tracking) | {"neutral": None})
    for entry in (entry for entry in inputs if entry.is_tracks):
        found = []
        with suppress(MienError), collecting_notices():  # both are told when the file's turn comes
            found.append(load_tracks(entry, load))
        yield from found
