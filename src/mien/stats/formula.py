"""Model formulas in R's notation, such as `log(D_face) ~ group * condition + (1|subject)`.

A formula is only parsed, never evaluated as Python.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate

from mien.core.errors import UsageError

TRANSFORMS = ("log", "sqrt", "factor")
MAX_LENGTH, MAX_OPERATORS = 2000, 8

_RANDOM = re.compile(r"\+?\s*\(([^()|]*)\|([^()]*)\)")
_CALL = re.compile(r"(\w+)\(\s*`?([^()`]+?)`?\s*\)")


@dataclass(frozen=True)
class Variable:
    """A column, as it is or through one of `TRANSFORMS`."""

    column: str
    transform: str = ""

    def __str__(self) -> str:
        plain = self.transform in ("", "factor")
        return self.column if plain else f"{self.transform}({self.column})"


Term = tuple[Variable, ...]
Grouping = tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """There is always an intercept. `random` is None where the text names no random term."""

    response: Variable | None
    terms: tuple[Term, ...]
    random: tuple[Grouping, ...] | None = None

    @property
    def variables(self) -> list[Variable]:
        """The predictors, in order of appearance."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    def without(self, column: str) -> "Formula":
        """The formula less every fixed term that holds the column."""
        kept = tuple(term for term in self.terms if all(v.column != column for v in term))
        return replace(self, terms=kept)

    def __str__(self) -> str:
        fixed = [term_name(term) for term in self.terms] or ["1"]
        random = [f"(1|{':'.join(grouping)})" for grouping in self.random or ()]
        return f"{self.response or ''} ~ {' + '.join(fixed + random)}".strip()


def term_name(term: Term) -> str:
    """A term as R prints it."""
    return ":".join(map(str, term))


@lru_cache
def parse_formula(text: str) -> Formula:
    """Parse a formula; the response and its `~` may be left out.

    >>> print(parse_formula("log(y) ~ a * b + (1 | litter/dog)"))
    log(y) ~ a + b + a:b + (1|litter) + (1|litter:dog)
    """
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError

    if len(text) > MAX_LENGTH or len(re.findall(r"[*^]", text)) > MAX_OPERATORS:
        raise UsageError(f"a formula may have {MAX_LENGTH} characters and {MAX_OPERATORS} * or ^")
    left, _, right = text.rpartition("~")
    random = [found for match in _RANDOM.finditer(right) for found in _groupings(*match.groups())]
    fixed = _RANDOM.sub("", right).strip().removeprefix("+") or "1"
    try:
        parsed = [[factor.expr for factor in term.factors] for term in Parsed(fixed)]  # type: ignore[attr-defined]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        reason = str(error).splitlines()[0]
        raise UsageError(f'cannot read the formula "{text}": {reason}') from error
    if ["1"] not in parsed:
        raise UsageError(f'the formula "{text}" must keep its intercept')
    terms = tuple(tuple(map(parse_variable, term)) for term in parsed if term != ["1"])
    response = parse_variable(left) if left.strip() else None
    return Formula(response, terms, tuple(dict.fromkeys(random)) or None)


def parse_variable(text: str) -> Variable:
    """A column's name, or a call such as log(age); C(x) is factor(x)."""
    call = _CALL.fullmatch(text.strip())
    if not call:
        return Variable(text.strip().strip("`"))
    transform = "factor" if call[1] == "C" else call[1]
    if transform not in TRANSFORMS:
        raise UsageError(f'"{text}": a formula knows only {", ".join(TRANSFORMS)}')
    return Variable(call[2], transform)


def _groupings(effect: str, group: str) -> list[Grouping]:
    if effect.strip() != "1":
        raise UsageError(
            f'"({effect}|{group})": random terms are intercepts, as in (1|subject); '
            "for a response that differs between subjects, add (1|subject:condition)"
        )
    nested = [[name.strip().strip("`") for name in part.split(":")] for part in group.split("/")]
    return list(accumulate(map(tuple, nested)))
