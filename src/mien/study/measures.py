"""Which outcomes a study analyses, and which of them are adjusted together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from mien.core.errors import UsageError
from mien.stats.formula import Variable
from mien.study.clip_signals import SignalKey

MOVEMENT_UNITS = "% of eye distance per 1/25 s"
PRIMARY, BESIDE = "primary", "beside"  # the two families that are not adjusted
_LABELS = {"E_face": "facial movement (E)", "D_face": "the published measure (D)"}


@dataclass(frozen=True)
class Measure:
    """An outcome. Tests of one term are Holm-adjusted over the outcomes of one `family`."""

    variable: Variable
    family: str
    units: str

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


def choose_measures(
    asked: Sequence[Variable], table: pd.DataFrame, signals: Mapping[SignalKey, str]
) -> list[Measure]:
    """The outcomes that were asked for, or the usual ones; the primary one, if any, comes first."""
    known = {
        name: Measure(Variable(name), name[0], MOVEMENT_UNITS)
        for name in table
        if is_movement(name)
    }
    known |= {name: Measure(Variable(name), s.family, s.units) for s, name in signals.items()}
    known = {name: measure for name, measure in known.items() if table[name].notna().any()}

    def clips_with(measures: list[Measure]) -> int:
        return table[[measure.name for measure in measures]].notna().any(axis=1).sum()

    plain = {name for signal, name in signals.items() if name.endswith(signal.name)}
    families: dict[str, list[Measure]] = {}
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
    if asked and known:
        return _asked(asked, known, families, table)
    expressions = [*families.get("action_units", []), *families.get("emotions", [])]
    moving = table["E_face"].notna() if "E_face" in known else pd.Series(False, table.index)
    still = table[list(signals.values())].notna().any(axis=1) & (table["reason"] != "")
    still &= (table["scheme"] == "") | table["rate"].isna()
    if moving.sum() < max(1, still.sum()):
        if not still.any():
            return []
        return expressions or families.get("measures") or [m for f in families.values() for m in f]
    whole = [replace(known["E_face"], family=PRIMARY), replace(known["D_face"], family=BESIDE)]
    regions = [m for m in (*families["E"], *families["D"]) if m.name not in _LABELS]
    return [*whole, *regions, *expressions]


def _asked(
    asked: Sequence[Variable],
    known: dict[str, Measure],
    families: dict[str, list[Measure]],
    table: pd.DataFrame,
) -> list[Measure]:
    """The first name is primary, unless it names a whole family; the rest are adjusted together."""
    singles = {name.casefold(): measure for name, measure in known.items()}
    groups = {name.casefold(): members for name, members in families.items()}
    chosen: dict[Variable, Measure] = {}
    for variable in asked:
        key = variable.column.casefold()
        if key not in singles | groups or variable.transform == "factor":
            raise UsageError(
                f'no outcome "{variable.column}" was measured. There are the families '
                f"{', '.join(families)}, and singly {', '.join(known)}"
            )
        for measure in groups.get(key) or [singles[key]]:
            own = replace(variable, column=measure.variable.column)
            lowest = table[own.column].min()
            if own.transform and (lowest < 0 or (lowest == 0 and own.transform == "log")):
                raise UsageError(f"{own} needs positive values, and the lowest is {lowest:g}")
            family = "others" if chosen or key in groups else PRIMARY
            units = f"{own.transform} of {measure.units}" if own.transform else measure.units
            chosen.setdefault(own, Measure(own, family, units))
    return list(chosen.values())
