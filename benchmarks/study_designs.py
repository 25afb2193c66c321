"""Simulated studies of 10-20 subjects, in designs that people run. `null_studies.py` tests them.

Each function takes a generator and the true effect of its design's `term`: of level b over level a,
or for each day, on the model's scale. `sd` is the true standard deviation of one clip on that
scale, and `base` a typical subject's true mean in level a, where the scale is not the outcome's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

DESIGNS = {}


@dataclass(frozen=True)
class StudyDesign:
    make: Callable
    formula: str
    term: str
    effect: float
    r_model: str  # what a statistician who knew the truth would fit
    also_null: tuple[str, ...] = ()
    family: str = "mean"
    sd: float = np.nan
    base: float = np.nan
    r_family: str = "linear"


def design(*fields, **named):
    def register(make):
        DESIGNS[make.__name__] = StudyDesign(make, *fields, **named)
        return make

    return register


def clips(groups=(7, 7), conditions=1, repeats=1):
    """A row for each clip. `repeats` is a number, or one for each subject and condition."""
    counts = np.broadcast_to(repeats, (sum(groups), conditions)).ravel()
    subject, day = np.divmod(np.arange(counts.size).repeat(counts), conditions)
    names = np.array(list("abcdef"))
    group = names[(subject >= groups[0]).astype(int)]
    return pd.DataFrame({"subject": subject, "group": group, "condition": names[day], "day": day})


def own(random, sd, subject, day=0):
    """A normal effect for each subject, or for each subject and day."""
    return random.normal(0, sd, (subject.max() + 1, np.max(day) + 1))[subject, day]


def normal(random, t, subject_sd=0.7, cell_sd=0.0, clip_sd=1.0):
    subject, day = t["subject"].to_numpy(), t["day"].to_numpy()
    shared = own(random, subject_sd, subject) + own(random, cell_sd, subject, day)
    return shared + clip_sd * random.normal(size=len(t))


def is_b(t, factor):
    return t[factor].to_numpy() == "b"


def unbalanced_clips(random):
    first = random.integers(5, 8)
    counts = random.binomial(6, random.uniform(0.2, 0.8, (14, 1)), (14, 4))
    return clips((first, 14 - first), 4, counts)


CELLS = "(1|subject) + (1|subject:condition)"
CROSSED = {"also_null": ("group", "group:condition")}


@design("group * condition", "condition", 1.0, CELLS, **CROSSED, sd=1.74**0.5)
def unbalanced(random, effect):
    """14 subjects in two groups, 4 conditions, 0-6 clips a cell"""
    t = unbalanced_clips(random)
    return t.assign(y=effect * is_b(t, "condition") + normal(random, t, cell_sd=0.5))


@design("condition", "condition", 0.8, CELLS, sd=1.49**0.5)
def alike(random, effect):
    """10 subjects who all respond alike, 3 clips a condition"""
    t = clips((10,), 2, 3)
    return t.assign(y=effect * is_b(t, "condition") + normal(random, t))


@design("condition", "condition", 0.35, "(1|subject)", sd=1.0)
def consistent(random, effect):
    """12 subjects, 3 conditions, intraclass correlation 0.9"""
    t = clips((12,), 3)
    return t.assign(y=effect * is_b(t, "condition") + normal(random, t, 0.9**0.5, 0, 0.1**0.5))


def trend(random, effect, repeats, slope_sd):
    t = clips((7, 7), 6, repeats)
    slopes = effect + own(random, slope_sd, t["subject"].to_numpy())
    return t.assign(y=slopes * t["day"] + normal(random, t))


@design("day", "day", 0.27, "(day|subject)")
def days(random, effect):
    """14 subjects, 6 days, own slopes (SD 0.3), a clip a day"""
    return trend(random, effect, 1, 0.3)


@design("group * day", "day", 0.24, "(day|subject)", also_null=("group", "group:day"))
def days_thrice(random, effect):
    """The same with 3 clips a day, in two groups"""
    return trend(random, effect, 3, 0.3)


@design("day", "day", 0.18, "(day|subject)")
def days_alike(random, effect):
    """14 subjects, 6 days, one slope for all"""
    return trend(random, effect, 1, 0.0)


@design("group * condition", "condition", 0.75, CELLS, also_null=("group",))
def opposite(random, effect):
    """Groups of 5 and 15 with opposite effects of condition"""
    t = clips((5, 15), 2, 2)
    crossing = 2 * (is_b(t, "group") - 0.5) * (is_b(t, "condition") - 0.5)
    return t.assign(y=effect * is_b(t, "condition") + crossing + normal(random, t, cell_sd=0.4))


LITTERS = "(1|litter) + (1|subject)"


@design(f"group + {LITTERS}", "group", 2.0, LITTERS, sd=2.49**0.5)
def litters(random, effect):
    """Group varies by litter: 10 litters of 2"""
    t = clips((10, 10), 1, 3)
    t["litter"] = t["subject"] // 2
    litter = own(random, 1.0, t["litter"].to_numpy())
    return t.assign(y=effect * is_b(t, "group") + litter + normal(random, t))


@design("condition + speed", "condition", 0.8, f"{CELLS} + (0 + speed|subject)")
def covariate(random, effect):
    """14 subjects; a covariate that follows condition drives the outcome"""
    t = clips((14,), 2, 3)
    t["speed"] = 1.5 * is_b(t, "condition") + random.normal(size=len(t))
    return t.assign(y=effect * is_b(t, "condition") + t["speed"] + normal(random, t, cell_sd=0.4))


def timed(t, factor):
    """Clips of 3 s in level a, and of 60 s in the rest."""
    return t.assign(seconds=np.where(is_b(t, factor), 60.0, 3.0))


def noisy_means(random, t, shift):
    return t.assign(y=shift + normal(random, t, 0.4, 0, np.sqrt(0.1 + 6 / t["seconds"].to_numpy())))


WEIGHTED = "(1|subject) + (1|clip)"


@design("group", "group", 1.3, WEIGHTED)
def short_group(random, effect):
    """Means: 6 subjects with clips of 3 s, 12 with 60 s"""
    t = timed(clips((6, 12), 1, 2), "group")
    return noisy_means(random, t, effect * is_b(t, "group"))


@design("condition", "condition", 0.5, WEIGHTED)
def any_lengths(random, effect):
    """Means: 14 subjects, clips of 1-100 s"""
    t = clips((14,), 2, 2)
    t["seconds"] = 10 ** random.uniform(0, 2, len(t))
    return noisy_means(random, t, effect * is_b(t, "condition"))


def skew(random, t, shift, clip_sd=0.5):
    """Log-normal like movement, with a typical subject's mean at exp(shift)."""
    return np.exp(shift + normal(random, t, 0.35, 0.2, clip_sd) - clip_sd**2 / 2)


LOGGED = {"family": "amount", "r_family": "log"}
SKEWED_SD = (0.35**2 + 0.2**2 + np.expm1(0.5**2)) ** 0.5


@design("group * condition", "condition", 0.45, CELLS, **CROSSED, **LOGGED, sd=SKEWED_SD, base=1)
def movement(random, effect):
    """Skewed amounts: 14 subjects in two groups, 4 conditions, 0-6 clips a cell"""
    t = unbalanced_clips(random)
    return t.assign(y=skew(random, t, effect * is_b(t, "condition")))


@design("group * condition", "condition", 0.4, CELLS, also_null=("group:condition",), **LOGGED)
def lively_group(random, effect):
    """Skewed amounts: a group of 5 moves twice as much as one of 15"""
    t = clips((5, 15), 2, 2)
    return t.assign(y=skew(random, t, effect * is_b(t, "condition") - 0.7 * is_b(t, "group")))


@design("condition", "condition", 0.45, CELLS, family="amount", r_family="gamma", base=1)
def short_movement(random, effect):
    """Skewed amounts: 14 subjects, 3 s in one condition and 60 s in the other"""
    t = timed(clips((14,), 2, 2), "condition")
    bouts = t["seconds"].to_numpy() / 1.5
    sampling = random.gamma(bouts, 1 / bouts)
    return t.assign(y=skew(random, t, effect * is_b(t, "condition"), 0.25) * sampling)


COUNT = {"family": "count", "r_family": "count", "base": 0.25}
SHARE = {"family": "share", "r_family": "share", "base": expit(-1)}


def blinks(random, t, shift, cell_sd=0.0, burst=1.0):
    rate = 0.25 * np.exp(shift + normal(random, t, 0.4, cell_sd, 0)) * burst
    return t.assign(y=random.poisson(rate * t["seconds"]))


@design("group", "group", 0.85, "(1|subject)", **COUNT)
def blinks_group(random, effect):
    """Poisson blinks: 7 subjects with clips of 3 s, 7 with 60 s"""
    t = timed(clips((7, 7), 1, 4), "group")
    return blinks(random, t, effect * is_b(t, "group"))


@design("condition", "condition", 0.5, CELLS, **COUNT)
def blinks_condition(random, effect):
    """Poisson blinks: 14 subjects, 3 s in one condition and 60 s in the other"""
    t = timed(clips((14,), 2, 3), "condition")
    return blinks(random, t, effect * is_b(t, "condition"))


@design("group * condition", "condition", 0.5, CELLS, **CROSSED, **COUNT)
def bursts(random, effect):
    """Overdispersed counts: 16 subjects, clips of 5-60 s"""
    t = clips((8, 8), 2, 3)
    t["seconds"] = random.uniform(5, 60, len(t))
    return blinks(random, t, effect * is_b(t, "condition"), 0.25, random.gamma(3, 1 / 3, len(t)))


def shares(random, t, shift):
    """Time in a behaviour that comes in bouts of about 2 s."""
    bouts = np.ceil(t["seconds"].to_numpy() / 2).astype(int)
    return t.assign(
        y=random.binomial(bouts, expit(shift - 1 + normal(random, t, 0.6, 0.3, 0))) / bouts
    )


@design("group * condition", "condition", 0.5, CELLS, **CROSSED, **SHARE)
def shares_of_time(random, effect):
    """Shares of time: 16 subjects, clips of 5-60 s"""
    t = clips((8, 8), 2, 2)
    t["seconds"] = random.uniform(5, 60, len(t))
    return shares(random, t, effect * is_b(t, "condition"))


@design("condition", "condition", 0.8, CELLS, **SHARE)
def short_shares(random, effect):
    """Shares of time: 14 subjects, 3 s in one condition and 60 s in the other"""
    t = timed(clips((14,), 2, 3), "condition")
    return shares(random, t, effect * is_b(t, "condition"))


@design("group * condition", "condition", 0.9, CELLS, **CROSSED, family="amount", r_family="gamma")
def mostly_still(random, effect):
    """Amounts: 14 subjects, 3 clips a condition; in 40% of clips the face hardly moves"""
    t = clips((7, 7), 2, 3).assign(seconds=10.0)
    moves = np.where(random.random(len(t)) < 0.4, 0.02, 1)
    return t.assign(y=moves * skew(random, t, effect * is_b(t, "condition"), 0.6))


@design("group * condition", "condition", 1.2, CELLS, **CROSSED, family="count", r_family="count")
def rare_events(random, effect):
    """Rare counts: 14 subjects in two groups, about 12 events in all"""
    t = clips((7, 7), 2, 2)
    t["seconds"] = random.uniform(5, 60, len(t))
    return blinks(random, t, effect * is_b(t, "condition") - 3.7)


@design("condition", "condition", 1.5, CELLS, family="share", r_family="share")
def rare_shares(random, effect):
    """Rare shares: 5% of the time; 3 s in one condition and 60 s in the other"""
    t = timed(clips((14,), 2, 2), "condition")
    return shares(random, t, effect * is_b(t, "condition") - 2)
