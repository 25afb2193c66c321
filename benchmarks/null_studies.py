"""Are the default tests calibrated, do the intervals cover, and is the power that of R's models?

Usage: python benchmarks/null_studies.py [DESIGN ...] [--null N] [--real N] [--against-r N]
       [--size-in-r N]

Each design of study_designs.py is simulated without an effect, and again with one. `--against-r`
needs Rscript, lmerTest and glmmTMB. Exit status 1 means that a figure is outside its limits.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from study_designs import DESIGNS

from mien.stats.families import LINKS
from mien.stats.formula import Variable, term_name
from mien.stats.mixed import mixed_model
from mien.stats.permutation import permutation_test
from mien.stats.reml import UntestableError

SHUFFLES = 199

# glmmTMB has only z tests, which reject too often in such small studies, so its z is read as a t,
# with the n - p in place of n that REML would give. Each study prints that p, the p that R itself
# shows, and its estimate.
R_POWER = """
suppressMessages({library(lmerTest); library(glmmTMB)})
options(contrasts = c("contr.sum", "contr.poly"))
given <- commandArgs(TRUE); model <- as.formula(given[2]); term <- given[3]; family <- given[4]
p <- function(d) {
  d$clip <- seq_len(nrow(d)); d$day <- d$day - mean(d$day)
  d$w <- if (is.null(d$seconds)) 1 else d$seconds
  environment(model) <- environment()
  if (family == "log") d$y <- log(d$y)
  if (family %in% c("linear", "log")) {
    lenient <- lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore")
    own <- anova(lmer(model, d, weights = w, control = lenient))[term, "Pr(>F)"]
    return(c(own, own, NA))
  }
  fit <- switch(family,
    share = glmmTMB(model, d, binomial, weights = ceiling(w / 2)),
    gamma = glmmTMB(model, d, Gamma("log"), dispformula = ~ log(w)),
    count = glmmTMB(update(model, ~ . + offset(log(w))), d, nbinom2)
  )
  row <- coef(summary(fit))$cond[paste0(term, 1), ]
  subjects <- length(unique(d$subject)); df <- subjects - 1 - grepl("group", given[2])
  c(2 * pt(-abs(row[["z value"]]) * sqrt(df / subjects), df), row[[4]], -2 * row[["Estimate"]])
}
studies <- read.csv(given[1], stringsAsFactors = TRUE)
cat(suppressMessages(suppressWarnings(sapply(split(studies, studies$study), p))))
"""


def fit(design, study):
    exposure = "seconds" if "seconds" in study else None
    formula = f"y ~ {design.formula}"
    return mixed_model(study, formula, family=design.family, exposure=exposure, centre=True)


def covers(design, found, effect):
    """Whether the intervals of the effect, and of its d, hold the truth."""
    if design.term == "day":
        slope = found.estimate(found.layout.hypothesis((Variable("day"),), at_mean=True))
        return {"interval": slope["lower"][0] <= effect <= slope["upper"][0]}
    pair = found.contrasts(design.term).iloc[0]
    if link := LINKS.get(design.family):
        held = {"ratio's interval": pair["ratio_lower"] <= np.exp(-effect) <= pair["ratio_upper"]}
        if design.base > 0:
            difference = design.base - link.mean(link.linear(design.base) + effect)
            held["interval"] = pair["lower"] <= difference <= pair["upper"]
    else:
        held = {"interval": pair["lower"] <= -effect <= pair["upper"]}
    if design.sd > 0:
        held["interval of d"] = pair["d_lower"] <= -effect / design.sd <= pair["d_upper"]
    return held


def judge(design, study, effect, seed):
    found = fit(design, study)
    p, terms = found.anova.set_index("term")["p"], {term_name(t): t for t in found.formula.terms}
    held = {(kind, design.term): value for kind, value in covers(design, found, effect).items()}
    if effect:
        return {("power", design.term): p[design.term] <= 0.05} | held
    row = {("test", name): p[name] <= 0.05 for name in (design.term, *design.also_null)}
    for name in (name for _, name in list(row) if ":" not in name):
        permuted = permutation_test(found, terms[name], shuffles=SHUFFLES, seed=seed)
        row["permutation", name] = permuted.p <= 0.05
    return row | held


def simulate(design, effect, count, random):
    """The studies that could be tested, and the verdicts on each."""
    studies, rows = [], []
    for seed in range(count):
        study = design.make(random, effect)
        try:
            rows.append(judge(design, study, effect, seed))
            studies.append(study)
        except UntestableError:
            continue
    return studies, pd.DataFrame(rows)


def tested_in_r(design, studies):
    fixed = design.formula.partition(" + (")[0]
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "studies.csv"), Path(folder, "power.R")
        pd.concat(dict(enumerate(studies)), names=["study"]).to_csv(data)
        script.write_text(R_POWER)
        given = [data, f"y ~ {fixed} + {design.r_model}", design.term, design.r_family]
        printed = subprocess.check_output(["Rscript", script, *given], text=True)
    values = pd.to_numeric(pd.Series(printed.split()), errors="coerce").to_numpy()
    found = pd.DataFrame(values.reshape(-1, 3), columns=["R", "R's own p", "estimate"]).dropna(
        subset="R"
    )
    ours = (fit(design, studies[i]).anova.set_index("term")["p"][design.term] for i in found.index)
    return found.assign(mien=list(ours))


def compare_power(design, studies, nulls):
    """Print the power of both, and return whether they are over five points apart.

    `nulls` has the p of each in the same studies without an effect, if there are any. Power at
    equal size takes, in place of 0.05, the p that 5% of those reach.
    """
    found = tested_in_r(design, studies)
    p = found[["mien", "R", "R's own p"]]
    rows = {f"power in {len(p)} studies": p <= 0.05}
    if nulls is not None:
        rows[f"size in {len(nulls)}"] = nulls[p.columns] <= 0.05
        rows["power at equal size"] = p <= nulls[p.columns].quantile(0.05)
    power = 100 * (p <= 0.05).mean()
    missed = bool(abs(power["mien"] - power["R"]) > 5)
    for number, (label, rejected) in enumerate(rows.items()):
        shares = ", ".join(f"{who} {share:.1%}" for who, share in rejected.mean().items())
        print(f"  {label}: {shares}{'  MISS' * (missed and not number)}")
    if found["estimate"].notna().any():
        apart = [distance(design, studies[i], value) for i, value in found["estimate"].items()]
        median, most = np.percentile(apart, [50, 95])
        print(f"  estimates lie {median:.2f} SE from R's (median; 95% within {most:.2f})")
    return missed


def distance(design, study, estimate):
    """From R's estimate to ours, in standard errors."""
    found = fit(design, study)
    own = found.estimate(found.layout.hypothesis((Variable(design.term),), at_mean=True))
    return abs(own["estimate"][0] - estimate) / own["se"][0]


def limits(design, kind):
    if kind == "power":
        return 0, 100
    return (93, 97) if "interval" in kind else (2 if design.family == "count" else 3, 7)


def generator(name, effect, arguments):
    return np.random.default_rng([arguments.seed, list(DESIGNS).index(name), bool(effect)])


def report(name, effect, count, arguments):
    """Print a design's figures, and return how many are outside their limits."""
    design, started, misses = DESIGNS[name], time.process_time(), 0
    studies, real = simulate(design, effect, count, generator(name, effect, arguments))
    each = 1000 * (time.process_time() - started) / count
    print(f"{name}, effect {effect}: {design.make.__doc__}")
    print(f"  {len(studies)} of {count} studies could be tested, in {each:.0f} ms each")
    for (kind, term), percent in (100 * real.mean()).items():
        low, high = limits(design, kind)
        misses += (missed := not low <= percent <= high)
        print(f"  {kind:18}{term:16}{percent:5.1f}{'  MISS' * missed}", flush=True)
    if effect and arguments.against_r:
        nulls = None
        if arguments.size_in_r:
            random = generator(name, 0, arguments)
            nulls = tested_in_r(design, simulate(design, 0, arguments.size_in_r, random)[0])
        misses += compare_power(design, studies[: arguments.against_r], nulls)
    return misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--null", type=int, default=2000, help="studies without an effect")
    parser.add_argument("--real", type=int, default=2000, help="studies with one")
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--against-r", type=int, default=0, metavar="STUDIES")
    parser.add_argument("--size-in-r", type=int, default=0, metavar="STUDIES", help="null ones")
    given = parser.parse_args()
    runs = [(name, 0, given.null) for name in given.designs]
    runs += [(name, DESIGNS[name].effect, given.real) for name in given.designs]
    sys.exit(sum(report(*run, given) for run in runs if run[2]) > 0)
