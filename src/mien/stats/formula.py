"""Model formulas in R's notation, such as `log(D_face) ~ group * condition + (1|subject)`.

A formula is only parsed, never evaluated as Python.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, chain

from mien.core.errors import UsageError

TRANSFORMS = ("log", "sqrt", "factor")
MAX_LENGTH, MAX_OPERATORS = 2000, 8

_RANDOM = re.compile(r"\+?\s*\(((?:[^()|]|\([^()|]*\)|\(\w+\([^()|]*\)\))*)(\|\|?)([^()|]*)\)")
_SCALED = re.compile(r"scale\((.+)\)")
_CALL = re.compile(r"(\w+)\(\s*`?([^()`]+?)`?\s*\)")


@dataclass(frozen=True)
class Variable:
    """A column, as it is or through one of `TRANSFORMS`; if `scaled`, in standard units."""

    column: str
    transform: str = ""
    scaled: bool = False

    def __str__(self) -> str:
        plain = self.transform in ("", "factor")
        text = self.column if plain else f"{self.transform}({self.column})"
        return f"scale({text})" if self.scaled else text


Term = tuple[Variable, ...]
Writer = Callable[[Variable], str]


@dataclass(frozen=True)
class RandomTerm:
    """An intercept and slopes, correlated, for each combination of the `grouping` columns."""

    grouping: tuple[str, ...]
    slopes: tuple[Term, ...] = ()
    intercept: bool = True

    @property
    def variables(self) -> list[Variable]:
        """Those of the slopes."""
        return list(dict.fromkeys(chain(*self.slopes)))

    def text(self, write: Writer = str) -> str:
        """As lme4 reads it."""
        effects = " + ".join(
            [str(int(self.intercept)), *(term_name(t, write) for t in self.slopes)]
        )
        return f"({effects}|{term_name(tuple(map(Variable, self.grouping)), write)})"

    def __str__(self) -> str:
        return self.text()


@dataclass(frozen=True)
class Formula:
    """There is always an intercept. `random` is None where the text names no random term."""

    response: Variable | None
    terms: tuple[Term, ...]
    random: tuple[RandomTerm, ...] | None = None

    @property
    def variables(self) -> list[Variable]:
        """The fixed terms' predictors, in order of appearance."""
        return list(dict.fromkeys(chain(*self.terms)))

    @property
    def columns(self) -> list[str]:
        """Every column that the right side names."""
        names = [variable.column for variable in self.variables]
        for term in self.random or ():
            names += [*(variable.column for variable in term.variables), *term.grouping]
        return list(dict.fromkeys(names))

    def without(self, column: str) -> "Formula":
        """The formula less every fixed term and random slope that holds the column."""

        def rest(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(term for term in terms if all(v.column != column for v in term))

        random = [replace(term, slopes=rest(term.slopes)) for term in self.random or ()]
        kept = tuple(term for term in random if term.intercept or term.slopes)
        return Formula(self.response, rest(self.terms), self.random and kept)

    def text(self, write: Writer = str) -> str:
        """In R's notation, with each variable as `write` spells it."""
        fixed = [term_name(term, write) for term in self.terms] or ["1"]
        right = " + ".join(fixed + [term.text(write) for term in self.random or ()])
        return f"{write(self.response) if self.response else ''} ~ {right}".strip()

    def __str__(self) -> str:
        return self.text()


def term_name(term: Term, write: Writer = str) -> str:
    """A term as R prints it."""
    return ":".join(map(write, term))


@lru_cache
def parse_formula(text: str) -> Formula:
    """Parse a formula; the response and its `~` may be left out.

    >>> print(parse_formula("log(y) ~ a * b + (1 | litter/dog)"))
    log(y) ~ a + b + a:b + (1|litter) + (1|litter:dog)
    >>> print(parse_formula("y ~ day + (day || dog)"))
    y ~ day + (1|dog) + (0 + day|dog)
    """
    if len(text) > MAX_LENGTH or len(re.findall(r"[*^]", text)) > MAX_OPERATORS:
        raise UsageError(f"a formula may have {MAX_LENGTH} characters and {MAX_OPERATORS} * or ^")
    left, _, right = text.rpartition("~")
    random = [term for match in _RANDOM.findall(right) for term in _random_terms(text, *match)]
    terms, intercept = _terms(_RANDOM.sub("", right).strip().removeprefix("+") or "1", text)
    if not intercept:
        raise UsageError(f'the formula "{text}" must keep its intercept')
    response = parse_variable(left) if left.strip() else None
    return Formula(response, terms, tuple(dict.fromkeys(random)) or None)


def parse_variable(text: str) -> Variable:
    """A column's name, or a call such as log(age); C(x) is factor(x)."""
    if scaled := _SCALED.fullmatch(text.strip()):
        return replace(parse_variable(scaled[1]), scaled=True)
    call = _CALL.fullmatch(text.strip())
    if not call:
        return Variable(text.strip().strip("`"))
    transform = "factor" if call[1] == "C" else call[1]
    if transform not in TRANSFORMS:
        raise UsageError(f'"{text}": a formula knows only {", ".join(TRANSFORMS)} and scale')
    return Variable(call[2], transform)


def _terms(part: str, text: str) -> tuple[tuple[Term, ...], bool]:
    """The terms of a part of the formula, and whether it has an intercept."""
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    try:
        parsed = [[factor.expr for factor in term.factors] for term in Parsed(part)]  # type: ignore[attr-defined]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f'cannot read the formula "{text}": {reason}') from error
    return tuple(tuple(map(parse_variable, t)) for t in parsed if t != ["1"]), ["1"] in parsed


def _random_terms(text: str, effects: str, bar: str, group: str) -> list[RandomTerm]:
    slopes, intercept = _terms(effects, text)
    if not (slopes or intercept) or not group.strip():
        raise UsageError(f'"({effects}{bar}{group})" is empty; write (1|subject) or (day|subject)')
    parts = [(slopes, intercept)]
    if bar == "||":
        parts = [((), True)] * intercept + [((slope,), False) for slope in slopes]
    nested = [[name.strip().strip("`") for name in part.split(":")] for part in group.split("/")]
    return [RandomTerm(names, *part) for names in accumulate(map(tuple, nested)) for part in parts]
