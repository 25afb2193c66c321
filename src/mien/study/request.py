"""What the user asks of the statistics, checked against the design before any video is opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mien.core.errors import UsageError
from mien.io.tables import raise_problems
from mien.stats.formula import Formula, Variable, parse_formula, parse_variable
from mien.stats.layout import ALWAYS_FACTORS, is_factor, level_name, ordered_levels
from mien.study.design import StudyDesign, duplicates

# Measured for every clip, so a model may use them as it uses the design's columns.
COVARIATES = ("head_speed", "face_size", "confidence", "abs_yaw")


@dataclass(frozen=True)
class AnalysisOptions:
    """See `mien run --help`. The first of `outcomes` is the primary one."""

    factors: Sequence[str] = ()
    formula: str | None = None
    outcomes: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The options in the design's own names. `levels` orders each factor, its reference first."""

    formula: Formula
    as_written: bool
    outcomes: tuple[Variable, ...]
    levels: dict[str, tuple[str, ...]]


def resolve_request(options: AnalysisOptions, design: StudyDesign) -> Request:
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
    return Request(replace(formula, response=None), bool(options.formula), tuple(outcomes), levels)


def _default_formula(extra: list[Variable], design: StudyDesign) -> Formula:
    """The first two factors and their interaction, plus the rest."""
    usual = [Variable(name) for name in ALWAYS_FACTORS if name in design.columns]
    variables = list({v.column: v for v in [*usual, *extra]}.values())
    factors = [
        v for v in variables if v.column in design.columns and is_factor(v, design.rows[v.column])
    ]
    crossed = [tuple(factors[:2])] if len(factors) > 1 else []
    return Formula(None, (*((variable,) for variable in variables), *crossed))


def _formula_problems(formula: Formula, design: StudyDesign) -> list[str]:
    problems = []
    if formula.random and ("subject",) not in formula.random:
        nested = any(grouping[-1] == "subject" for grouping in formula.random)
        problems += [] if nested else ["a formula with random terms needs (1|subject) among them"]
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
