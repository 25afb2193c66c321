"""What a study will test: its options, checked against the design before any video is opened."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mien.core.errors import UsageError
from mien.io.tables import raise_problems
from mien.stats.formula import Formula, RandomTerm, Term, Variable, parse_formula, parse_variable
from mien.stats.layout import ALWAYS_FACTORS, is_factor, level_name, ordered_levels
from mien.study.design import StudyDesign, duplicates

# Measured for every clip, so a model may use them as it uses the design's columns.
COVARIATES = ("head_speed", "face_size", "confidence", "abs_yaw")


@dataclass(frozen=True)
class AnalysisOptions:
    """What a study tests; the statistics options of `mien run`.

    Args:
        factors: More columns for the default model, as factors or covariates.
        formula: Instead, the whole model, as in "group * condition + age".
        outcomes: What to analyse, the primary one first; by default E_face and its companions.
        reference: Factors' first levels, as in `{"group": "control"}`.
        predict: A factor to tell from the face, in subjects that a classifier has not seen.
            True means `condition`, or else the first factor.
        behaviours: Which events to find, as for `mien.find_events`; by default the usual ones.
        coding: Instead, your own events to count: any file that `mien.read_events` takes.

    Examples:
        >>> AnalysisOptions(factors=["age"], outcomes=["blink_rate"]).predict
        False
    """

    factors: Sequence[str] = ()
    formula: str | None = None
    outcomes: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    predict: str | bool = False
    behaviours: Sequence[str | Path] = ()
    coding: str | Path | None = None


@dataclass(frozen=True)
class Plan:
    """The options in the design's own names. `levels` orders each factor, its reference first."""

    formula: Formula
    as_written: bool
    outcomes: tuple[Variable, ...]
    levels: dict[str, tuple[str, ...]]
    predict: str | None = None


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

    def all_resolved(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(tuple(map(resolved, term)) for term in terms)

    if options.formula:
        typed = parse_formula(options.formula)
        random = typed.random and tuple(
            RandomTerm(tuple(map(known, r.grouping)), all_resolved(r.slopes), r.intercept)
            for r in typed.random
        )
        formula = Formula(typed.response, all_resolved(typed.terms), random)
    else:
        formula = _default_formula([resolved(parse_variable(f)) for f in options.factors], design)
    reference = {known(name): level for name, level in options.reference.items()}
    modelled = {variable.column for variable in formula.variables}
    problems += [
        f"--reference names {name}, which is not in the model; add it with --factors"
        for name in reference
        if name in design.columns and name not in modelled
    ]
    problems += _formula_problems(formula, design)
    raise_problems(list(dict.fromkeys(problems)), UsageError)
    outcomes = [*filter(None, [formula.response]), *map(parse_variable, options.outcomes)]
    levels = {
        v.column: _levels(design, v.column, reference.get(v.column))
        for v in formula.variables
        if v.column in design.columns
        if v.column in reference or is_factor(v, design.rows[v.column])
    }
    formula, predict = replace(formula, response=None), _target(options.predict, design, levels)
    return Plan(formula, bool(options.formula), tuple(outcomes), levels, predict)


def _target(asked: str | bool, design: StudyDesign, factors: Collection[str]) -> str | None:
    if asked is False:
        return None
    usual = "condition" if "condition" in factors else next(iter(factors), None)
    if (name := usual if asked is True else design.column(asked)) not in factors:
        given = "" if asked is True else f', not "{asked}"'
        has = ", ".join(factors) or "none"
        raise UsageError(f"--predict needs a factor of the model{given}; it has {has}")
    return name


def _default_formula(extra: list[Variable], design: StudyDesign) -> Formula:
    """The first two factors and their interaction, plus the rest."""
    usual = [Variable(name) for name in ALWAYS_FACTORS if name in design.columns]
    variables = list({v.column: v for v in [*usual, *extra]}.values())
    listed = [variable for variable in variables if variable.column in design.columns]
    factors = [variable for variable in listed if is_factor(variable, design.rows[variable.column])]
    crossed = [tuple(factors[:2])] if len(factors) > 1 else []
    return Formula(None, (*((variable,) for variable in variables), *crossed))


def writes_subjects(formula: Formula) -> bool:
    """Whether the user wrote the subjects' random terms, and so asked for just that model."""
    return any("subject" in term.grouping for term in formula.random or ())


def _formula_problems(formula: Formula, design: StudyDesign) -> list[str]:
    problems = []
    slopes = [variable for term in formula.random or () for variable in term.variables]
    if writes_subjects(formula) and not any(
        term.intercept and term.grouping[-1] == "subject" for term in formula.random or ()
    ):
        problems.append(
            "random terms for subjects need (1|subject), or (1 + x|subject), among them"
        )
    for variable in (*formula.variables, *slopes):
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
