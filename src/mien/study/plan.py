"""What a study will test: the model, checked against the design, and its outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from mien.core.errors import UsageError
from mien.io.tables import raise_problems
from mien.stats.formula import Formula, Variable, parse_formula, parse_variable
from mien.stats.layout import ALWAYS_FACTORS, is_factor, level_name, ordered_levels
from mien.study.clip_signals import SignalKey
from mien.study.design import StudyDesign, duplicates

# Measured for every clip, so a model may use them as it uses the design's columns.
COVARIATES = ("head_speed", "face_size", "confidence", "abs_yaw")
MOVEMENT_UNITS = "% of eye distance per 1/25 s"
PRIMARY, BESIDE = "primary", "beside"  # the two families that are not adjusted
_LABELS = {"E_face": "facial movement (E)", "D_face": "the published measure (D)"}


@dataclass(frozen=True)
class AnalysisOptions:
    """See `mien run --help`. The first of `outcomes` is the primary one."""

    factors: Sequence[str] = ()
    formula: str | None = None
    outcomes: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """The options in the design's own names. `levels` orders each factor, its reference first."""

    formula: Formula
    as_written: bool
    outcomes: tuple[Variable, ...]
    levels: dict[str, tuple[str, ...]]


def make_plan(options: AnalysisOptions, design: StudyDesign) -> Plan:
    """Raise one error that lists the design's problems and the options'."""
    if options.formula and options.factors:
        raise UsageError("give --factors or --formula, not both")
    problems = [*design.problems, *duplicates(design.rows)]

    def known(typed: str, also: Sequence[str] = ()) -> str:
        name = design.column(typed) or typed
        if name not in (*design.columns, *also):
            has = ", ".join(design.columns) or "none; give one with --design"
            problems.append(f'the design has no column "{typed}" with values; it has {has}')
        return name

    def resolved(variable: Variable) -> Variable:
        return replace(variable, column=known(variable.column, COVARIATES))

    if options.formula:
        typed = parse_formula(options.formula)
        terms = tuple(tuple(map(resolved, term)) for term in typed.terms)
        random = typed.random and tuple(tuple(map(known, group)) for group in typed.random)
        formula = Formula(typed.response, terms, random)
    else:
        formula = _default_formula([resolved(parse_variable(f)) for f in options.factors], design)
    reference = {known(name): level for name, level in options.reference.items()}
    problems += _formula_problems(formula, design)
    raise_problems(list(dict.fromkeys(problems)), UsageError)
    outcomes = [*filter(None, [formula.response]), *map(parse_variable, options.outcomes)]
    levels = {
        v.column: _levels(design, v.column, reference.get(v.column))
        for v in formula.variables
        if v.column in design.columns
        if v.column in reference or is_factor(v, design.rows[v.column])
    }
    return Plan(replace(formula, response=None), bool(options.formula), tuple(outcomes), levels)


def _default_formula(extra: list[Variable], design: StudyDesign) -> Formula:
    """The first two factors and their interaction, plus the rest."""
    usual = [Variable(name) for name in ALWAYS_FACTORS if name in design.columns]
    variables = list({v.column: v for v in [*usual, *extra]}.values())
    listed = [variable for variable in variables if variable.column in design.columns]
    factors = [variable for variable in listed if is_factor(variable, design.rows[variable.column])]
    crossed = [tuple(factors[:2])] if len(factors) > 1 else []
    return Formula(None, (*((variable,) for variable in variables), *crossed))


def _formula_problems(formula: Formula, design: StudyDesign) -> list[str]:
    problems = []
    if formula.random and not any(grouping[-1] == "subject" for grouping in formula.random):
        problems.append("a formula with random terms needs (1|subject) among them")
    for variable in formula.variables:
        if variable.column == "subject":
            problems.append("subject is the random effect, and cannot also be a factor")
        elif variable.column in design.unreadable and variable.transform != "factor":
            hint = f"If {variable.column} is a category, name it as factor({variable.column})"
            problems.append(f"{design.unreadable[variable.column]}. {hint}")
        elif variable.transform in ("log", "sqrt") and variable.column in design.columns:
            values = design.rows[variable.column]
            lowest = values.min() if values.dtype == float else -1
            if lowest < 0 or (lowest == 0 and variable.transform == "log"):
                problems.append(f"{variable} needs positive numbers in every row")
    return problems


def _levels(design: StudyDesign, column: str, reference: str | None) -> tuple[str, ...]:
    values = design.rows[column]
    spelling = {level_name(level).casefold(): level for level in values.dropna().unique()}
    return ordered_levels(values, reference and spelling.get(reference.casefold(), reference))


@dataclass(frozen=True)
class Response:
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
) -> list[Response]:
    """The outcomes that were asked for, or the usual ones; the primary one, if any, comes first."""
    known = {n: Response(Variable(n), n[0], MOVEMENT_UNITS) for n in table if is_movement(n)}
    known |= {name: Response(Variable(name), s.family, s.units) for s, name in signals.items()}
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
            chosen.setdefault(own, Response(own, family, units))
    return list(chosen.values())
