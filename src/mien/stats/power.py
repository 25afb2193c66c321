"""How many subjects and clips a study needs, simulated from a pilot's fitted model.

Studies are simulated at three sizes for each number of clips, and analysed as the pilot was. The
curve through them is a noncentral F with the simulations' degrees of freedom and one fitted factor
on its noncentrality, so that every study informs all of it.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import optimize, special

from mien.core.errors import InputError, UsageError
from mien.stats.families import LINKS
from mien.stats.formula import Term, term_name
from mien.stats.layout import Layout, combined_codes, predictor, varies_within
from mien.stats.mixed import MixedFit
from mien.stats.random_terms import term_columns
from mien.stats.reml import Array, UntestableError

ALPHA, TARGET, STUDIES = 0.05, 0.8, 600
MAX_SUBJECTS, MAX_CLIPS, MAX_STUDIES = 2000, 50, 100_000
_SIMULATED_POWERS = (0.55, 0.8, 0.92)
# A larger study is simulated as one of this size with a larger effect, which behaves alike.
_LARGEST_SIMULATED = 40
_MOST_SET_VALUES = 12  # a number with no more values than this, such as a day, is the design's
_STUDIES_A_DESIGN = 20  # before covariates and lengths are drawn again


@dataclass(frozen=True)
class PowerCurves:
    """The result of `simulate_power`. `clips` are for each subject in each of its conditions.

    Attributes:
        outcome: What the pilot measured.
        term: The term whose test it is about.
        effect: What was assumed, in words.
        needed: For each number of `clips`, the fewest `subjects` in all that reach the target (NaN
            if 2,000 do not), and their `power`.
        curves: The `power` of each number of `clips` and `subjects`.
        simulated: The share of `studies` that found the effect (`power`), where a size was
            simulated with this very effect.
        target: The power that was asked for.
        notes: What the pilot could not tell.
    """

    outcome: str
    term: str
    effect: str
    needed: pd.DataFrame
    curves: pd.DataFrame
    simulated: pd.DataFrame
    target: float
    notes: list[str]


def simulate_power(
    pilot: MixedFit,
    term: str | None = None,
    *,
    effect: float | str | None = None,
    clips: Sequence[int] = (),
    target: float = TARGET,
    studies: int = STUDIES,
    seed: int = 0,
    on_progress: Callable[[float], object] | None = None,
) -> PowerCurves:
    """The subjects needed to find an effect at p < 0.05, in a study like the pilot.

    The new study has equal groups, and each subject in every condition. Covariates and clips'
    lengths are drawn from the pilot's. Its variances are taken as true.

    Args:
        pilot: From `mixed_model`.
        term: As in its `anova`; by default `condition`, or else the first.
        effect: The difference between two levels, with any others midway, or the slope of a number:
            in the outcome's units, or as a share of its mean, like `"20%"`. By default the pilot's.
        clips: Numbers of clips for each subject and condition; by default 1, 2 and 4.
        target: The power wanted.
        studies: How many to simulate for each number of clips. With 600, power is good to about
            four points.
        seed: For the simulations.
        on_progress: Called with the share that is done.

    Returns:
        The subjects needed, and the whole curves.

    Examples:
        >>> from mien.stats import mixed_model
        >>> dogs = pd.DataFrame({"subject": range(6), "group": list("aaabbb"), "E": [1, 2, 3] * 2})
        >>> found = simulate_power(mixed_model(dogs, "E ~ group"), effect=1.0, studies=90)
        >>> bool(26 <= found.needed["subjects"][0] <= 44)  # Cohen's tables say 34
        True
    """
    tested = _term(pilot, term)
    if not 0.5 <= target <= 0.99 or not 30 <= studies <= MAX_STUDIES:
        raise UsageError(f"the power must be 0.5 to 0.99, and the studies 30 to {MAX_STUDIES:,}")
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if not all(1 <= count <= MAX_CLIPS for count in clips):
        raise UsageError(f"each number of clips must be 1 to {MAX_CLIPS}")
    population, (wanted, words) = _Population(pilot, tested), _effect(pilot, tested, effect)
    notes = []
    if not population.has_repeats:
        if max(clips, default=1) > 1:
            raise InputError(
                "the pilot has one clip for each subject and condition, so it cannot tell what "
                "more clips would add"
            )
        notes.append("The pilot has no repeated clips, so it cannot tell what more would add.")
    counts = sorted(set(clips or ((1, 2, 4) if population.has_repeats else (1,))))
    if pilot.singular:
        notes.append("The pilot put a variance at zero. If it is not, more subjects are needed.")
    if effect is None:
        notes.append("A pilot's own effect is often too large: plan for the least that matters.")
    random, done = np.random.default_rng(seed), itertools.count(1)

    def tick() -> None:
        if on_progress:
            on_progress(min(1, next(done) / studies / len(counts)))

    parts = [_curve(population, wanted, count, studies, random, tick) for count in counts]
    curves, simulated = (
        pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)
    )
    enough = curves[curves["power"] >= target].groupby("clips").first()
    needed = enough.reindex(pd.Index(counts, name="clips")).reset_index()
    names = str(pilot.formula.response), term_name(tested)
    return PowerCurves(*names, words, needed, curves, simulated, target, notes)


def _term(pilot: MixedFit, name: str | None) -> Term:
    terms = {term_name(term).casefold(): term for term in pilot.formula.terms}
    usual = "condition" if "condition" in terms else next(iter(terms), "")
    if (key := (name or usual).casefold().replace(" ", "")) not in (
        keys := {text.replace(" ", ""): term for text, term in terms.items()}
    ):
        raise UsageError(f'the model has no term "{name}"; it has {", ".join(terms) or "none"}')
    return keys[key]


def _effect(pilot: MixedFit, term: Term, effect: float | str | None) -> tuple[Array, str]:
    """The values of the term's contrasts, on the model's scale, and how to say so."""
    layout, link = pilot.layout, LINKS.get(pilot.family)
    if effect is None:
        found = layout.hypothesis(term, at_mean=pilot.centre) @ pilot.solution.beta
        if not found.any():
            raise UsageError("the pilot shows no effect at all; name the one to look for")
        return found, "the pilot's own effect"
    centre = (layout.means([]) @ pilot.solution.beta)[0]
    mean, text = link.mean(centre) if link else centre, str(effect).strip().replace(",", ".")
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = np.nan
    percent = text.endswith("%")
    change = size / 100 * abs(mean) if percent else size
    with np.errstate(all="ignore"):
        if link:
            change = link.linear(mean + change) - centre
        elif percent and pilot.formula.response and pilot.formula.response.transform == "log":
            change = np.log1p(size / 100)
    if not np.isfinite(change) or change == 0:
        raise UsageError(
            f'an effect of "{effect}" on a mean of {mean:.3g} is not possible; '
            "give a number in the outcome's units, or a percentage such as 20%"
        )
    sizes = [len(layout.hypothesis((v,), at_mean=True)) for v in term]
    pattern = reduce(np.kron, [np.r_[1, np.full(count - 1, 0.5)] for count in sizes])
    pattern = np.resize(pattern, len(layout.hypothesis(term, at_mean=True)))
    kind = "difference" if any(layout.predictors[v].levels for v in term) else "slope"
    midway = " (between two levels, with the rest midway)" * (max(sizes) > 1)
    return change * pattern, f"a {kind} of {size:g}{'%' * percent}{midway}"


class _Population:
    """Makes studies like the pilot. Its unit is a subject, or a litter if the model links those."""

    def __init__(self, pilot: MixedFit, term: Term) -> None:
        self.pilot, self.term = pilot, term
        self.contrasts = pilot.layout.hypothesis(term, at_mean=pilot.centre)
        self.table = pd.DataFrame(pilot.columns).reset_index(drop=True)
        subjects, units = pilot.subjects, pilot.solution.linked
        if units.max() == 0:
            raise UntestableError("a pilot with crossed random terms cannot be scaled up")
        units = units if pilot.formula.random else subjects
        cells, groups = [np.zeros(pilot.n)], [np.zeros(pilot.n)]
        for variable, found in pilot.layout.predictors.items():
            if found.levels:
                names = np.array(found.levels)[found.values]
                self.table[variable.column] = pd.Categorical(names, found.levels)
            if not varies_within(found.values, subjects):
                groups += [found.values] * bool(
                    found.levels and not varies_within(found.values, units)
                )
            elif found.levels or len(np.unique(found.values)) <= _MOST_SET_VALUES:
                cells.append(found.values)
        self.cell, group = combined_codes(cells), combined_codes(groups)
        self.has_repeats = combined_codes([subjects, self.cell]).max() < pilot.n - 1
        self.constant = [
            name for name in self.table if not varies_within(self.table[name].to_numpy(), subjects)
        ]
        self.members = [np.unique(subjects[units == unit]) for unit in range(units.max() + 1)]
        self.groups = [np.unique(units[group == number]) for number in range(group.max() + 1)]
        self.step = len(self.groups) * (subjects.max() + 1) / len(self.members)  # subjects a round
        between = sum(not varies_within(column, units) for column in pilot.layout.matrix.T)
        self.spent = between / len(self.groups)  # rounds that the fixed effects use up
        self.fewest = max(int(self.spent) + 2, -(-4 // len(self.groups)))

    def design(self, rounds: int, clips: int, random: np.random.Generator) -> pd.DataFrame:
        """A study without its outcome. Each round adds a unit to every group."""
        subjects, rows, models, copies = self.pilot.subjects, [], [], []
        units = np.ravel([np.resize(random.permutation(g), rounds) for g in self.groups], "F")
        for copy, unit in enumerate(units):
            for subject, cell in itertools.product(self.members[unit], range(self.cell.max() + 1)):
                own = (here := self.cell == cell) & (subjects == subject)
                rows.append(random.choice(np.flatnonzero(own if own.any() else here), clips))
                models.append(np.argmax(subjects == subject))
                copies.append(copy)
        table = self.table.iloc[np.concatenate(rows)].reset_index(drop=True)
        facts = self.table[self.constant].iloc[np.repeat(models, clips)].reset_index(drop=True)
        table[self.constant] = facts
        fixed = {variable.column for variable in self.pilot.formula.variables}
        named = (name for term in self.pilot.random for name in term.grouping if name not in fixed)
        for name in {self.pilot.subject, *named}:
            table[name] = combined_codes([np.repeat(copies, clips), table[name].to_numpy()])
        return table

    def truth(self, table: pd.DataFrame, wanted: Array) -> "_Truth":
        """The model of a design: the pilot's, with the term's contrasts set to `wanted`."""
        pilot, beta = self.pilot, self.pilot.solution.beta
        found = {v: predictor(v, table[v.column]) for v in pilot.layout.predictors}
        layout = Layout(pilot.formula.terms, found, len(table))
        others = [t for t in pilot.formula.terms if t != self.term]
        kept = [pilot.layout.means([]), *(pilot.layout.hypothesis(t, at_mean=True) for t in others)]
        rows = np.vstack([self.contrasts, *kept])
        change = np.r_[wanted - self.contrasts @ beta, np.zeros(len(rows) - len(wanted))]
        terms = []
        for term, covariance in zip(pilot.random, pilot.solution.random_covariances, strict=True):
            values, vectors = np.linalg.eigh(covariance)
            columns = term_columns(term, table, {})[1] @ vectors * np.sqrt(values.clip(0))
            terms.append((combined_codes([table[n].to_numpy() for n in term.grouping]), columns))
        time = table[pilot.exposure].to_numpy(float) if pilot.exposure else np.ones(len(table))
        fixed = layout.matrix @ (beta + np.linalg.lstsq(rows, change)[0])
        return _Truth(pilot, layout.matrix, fixed, terms, time)

    def noncentrality(self, table: pd.DataFrame, wanted: Array) -> float:
        """Of the term's test, were the variances known."""
        truth = self.truth(table, wanted)
        variances, information = truth.residual_variances(truth.fixed), 0
        # Designs list unit after unit, and the coarsest grouping is the unit.
        units = min((codes for codes, _ in truth.terms), key=max, default=np.arange(len(table)))
        for rows in pd.Series(units).groupby(units).indices.values():
            covariance = np.diag(variances[rows])
            for codes, columns in truth.terms:
                covariance += columns[rows] @ columns[rows].T * (codes[rows, None] == codes[rows])
            information += truth.x[rows].T @ np.linalg.solve(covariance, truth.x[rows])
        spread = self.contrasts @ np.linalg.solve(information, self.contrasts.T)
        return float(wanted @ np.linalg.solve(spread, wanted))


@dataclass(frozen=True)
class _Truth:
    """One design's true model. A term's columns are scaled for effects that are standard normal."""

    pilot: MixedFit
    x: Array
    fixed: Array
    terms: list[tuple[np.ndarray, Array]]
    time: Array

    def residual_variances(self, linear: Array) -> Array:
        constant, sampling = self.pilot.solution.residual_parts
        link = LINKS.get(self.pilot.family)
        noise = link.noise(link.slope(link.mean(linear))) if link else 1
        return constant + sampling * noise / self.time

    def outcome(self, random: np.random.Generator) -> Array:
        linear, family = self.fixed.copy(), self.pilot.family
        for codes, columns in self.terms:
            effects = random.normal(size=(codes.max() + 1, columns.shape[1]))
            linear += (columns * effects[codes]).sum(1)
        variances = self.residual_variances(linear)
        if family == "mean":
            return random.normal(linear, np.sqrt(variances))
        mean = LINKS[family].mean(linear)
        if family == "share":
            size = (1 / (variances * mean * (1 - mean)) - 1).clip(1e-3)
            return random.beta(mean * size, (1 - mean) * size)
        if family == "amount":
            return mean * random.gamma(1 / variances, variances)
        constant, sampling = np.maximum(self.pilot.solution.residual_parts, 1e-6)
        expected = mean * self.time * random.gamma(1 / constant, constant, len(mean))
        counts = sampling * random.poisson(expected / sampling)
        return counts if family == "count" else counts / self.time


def _curve(
    population: _Population,
    wanted: Array,
    clips: int,
    studies: int,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The power of every size with this many clips, and the simulations behind it."""
    rank, step, spent = len(wanted), population.step, population.spent
    largest = max(round(_LARGEST_SIMULATED / step), population.fewest + 2)
    example = population.design(largest, clips, random)
    each = population.noncentrality(example, wanted) / largest
    rounds = np.arange(population.fewest, max(MAX_SUBJECTS / step, largest) + 1).astype(int)
    guess = _power(rank, rank * (rounds - spent) * len(population.groups), each * rounds)
    points = []
    for power in _SIMULATED_POWERS:
        size = min(population.fewest + int(np.searchsorted(guess, power)), largest)
        df = rank * (size - spent) * len(population.groups)
        ideal = special.ncfdtrinc(rank, df, 1 - power, special.fdtri(rank, df, 1 - ALPHA))
        stretch = 1.0 if 0.6 < ideal / (each * size) < 1.3 else np.sqrt(ideal / (each * size))
        effect, count = stretch * wanted, -(-studies // len(_SIMULATED_POWERS))
        p, df = _simulate(population, size, clips, effect, count, random, tick)
        noncentrality = population.noncentrality(example, effect) / largest * size
        points.append((size, stretch, noncentrality, df, (p < ALPHA).mean(), count))
    sizes, stretches, noncentralities, dfs, found, counts = np.transpose(points)

    def surprise(factor: float) -> float:
        expected = _power(rank, dfs, factor * noncentralities).clip(1e-9, 1 - 1e-9)
        return -(found * np.log(expected) + (1 - found) * np.log(1 - expected)).sum()

    factor = optimize.minimize_scalar(surprise, bounds=(0.05, 5)).x
    powers = _power(rank, np.mean(dfs / (sizes - spent)) * (rounds - spent), factor * each * rounds)
    curve = pd.DataFrame({"clips": clips, "subjects": np.round(rounds * step), "power": powers})
    seen = {"subjects": np.round(sizes * step), "power": found, "studies": counts}
    simulated = pd.DataFrame({"clips": clips, **seen})[stretches == 1]
    return curve.astype({"subjects": int}), simulated.astype({"subjects": int, "studies": int})


def _simulate(
    population: _Population,
    rounds: int,
    clips: int,
    wanted: Array,
    count: int,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> tuple[Array, float]:
    """The p of each study (1 if it cannot be tested), and their typical degrees of freedom."""
    pilot, tests = population.pilot, []
    response, row = pilot.formula.response, pilot.formula.terms.index(population.term)
    assert response is not None
    asked = pilot.refit.keywords["formula"]
    formula = replace(asked, response=replace(response, transform="", scaled=False))
    for number in range(count):
        if number % _STUDIES_A_DESIGN == 0:
            table = population.design(rounds, clips, random)
            truth = population.truth(table, wanted)
        table[response.column] = truth.outcome(random)
        try:
            test = pilot.refit(table, formula=formula).anova
            tests.append((test["p"][row], test["df2"][row]))
        except UntestableError:
            tests.append((1, np.nan))
        tick()
    p, df = np.transpose(tests)
    if np.isnan(df).mean() > 0.5:
        raise UntestableError(f"most simulated studies with {clips} clips cannot be tested")
    return p, float(1 / np.nanmean(1 / df))


def _power(rank: int, df: Array, noncentrality: Array) -> Array:
    critical = special.fdtri(rank, df, 1 - ALPHA)
    return 1 - np.nan_to_num(special.ncfdtr(rank, df, noncentrality.clip(max=1e4), critical))
