"""analysis.R, which refits a run's primary model from clips.csv with lmerTest.

Users' names enter it only as escaped strings; the model's variables get names that are plain in R.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from mien.measure.series import MIN_CONFIDENCE
from mien.stats.formula import Formula, RandomTerm, Variable
from mien.stats.mixed import MixedFit
from mien.study.analysis import OBSERVED, exposure_unit
from mien.study.clip_table import Sample
from mien.study.outcomes import weight_columns

SCRIPT = "analysis.R"
_TAKEN = re.compile(
    "if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA.*"
    "|clip|working|weight|noise|x[0-9]+"
)
_START = """# Refits the primary model of report.html. In this folder, run: Rscript analysis.R
suppressMessages(library(lmerTest))
clips <- read.csv("clips.csv", check.names = FALSE, colClasses = "character", na.strings = "",
                  encoding = "UTF-8")
clips <- clips[is.na(clips$excluded), ]
number <- function(name) as.numeric(clips[[name]])
# An apostrophe keeps spreadsheets from running a cell as a formula.
text <- function(name) sub("^'( *[-=+@\\t\\r])", "\\\\1", clips[[name]])
"""
_POOLING = """# Views of one event count once, weighted by how much of it each one saw.
pooled <- function(x, w = number("frames")) {
  w[is.na(x)] <- NA
  total <- function(v) ave(v, clips$observation, FUN = function(own) sum(own, na.rm = TRUE))
  ifelse(total(rep(1, length(x))) > 1, total(x * w) / total(w), x)
}
"""
_LINKS = {  # the link, its inverse, the mean's slope, and a row's noise in unit time
    "amount": ("log", "exp", "m", "slope^0"),
    "rate": ("log", "exp", "m", "1 / slope"),
    "share": ("qlogis", "plogis", "m * (1 - m)", "1 / slope"),
}
_ROUNDS = """
# The {0} of the mean is linear in the terms. This is fitted by {kind} quasi-likelihood: the
# outcome is made linear about the current fit, again and again. The weights hold mien's estimates
# of the residual's two parts, which the last fit, below, estimates afresh.
eta <- rep({0}(weighted.mean(d${y}, {time})), nrow(d))
spread <- 0
for (round in 1:40) {{
  m <- cbind({1}(eta - spread), {1}(eta + spread))
  slope <- {2}
  noise <- {3} / {time}
  w <- 1 / ({constant:.8g} + {sampling:.8g} * noise)
  d$working <- eta + rowSums(w * (d${y} - m) / slope) / rowSums(w)
  d$noise <- 1 / rowMeans(1 / noise)
  d$weight <- 1 / ({constant:.8g} + {sampling:.8g} * d$noise)
  fit <- {fit}
  change <- {fitted} - eta
  if (round > 1 && max(abs(change)) < 1e-5) break
  eta <- eta + change * min(if (round < 10) 1 else 0.5, 1 / max(abs(change))){spread}
}}
"""
_SPREAD = """
  L <- getME(fit, "L")  # the uncertainty of each row's random effects
  root <- Matrix::solve(L, Matrix::solve(L, getME(fit, "A"), system = "P"), system = "L")
  spread <- sigma(fit) * sqrt(Matrix::colSums(root^2))"""
_LENIENT = 'lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore")'


def r_script(sample: Sample, fit: MixedFit) -> bytes:
    """The script for one of the study's fits."""
    response = fit.formula.response
    assert response is not None
    columns = [response.column, *fit.formula.columns]
    names = {
        column: column if _is_plain(column) else f"x{number}"
        for number, column in enumerate(dict.fromkeys(columns), 1)
    }
    lines = [_START, *_data(sample, fit, names, response.column)]
    return "\n".join([*lines, *_model(fit, names, response), ""]).encode("ascii")


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)) and not _TAKEN.fullmatch(name)


def _string(text: str) -> str:
    return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08x}", text) + '"'


def _data(sample: Sample, fit: MixedFit, names: dict[str, str], outcome: str) -> Iterator[str]:
    """Lines that make `d`, the rows that the model was fitted to."""
    clips = sample.included
    pooling = clips["observation"].duplicated().any()
    weights = [f"number({_string(name)})" for name in weight_columns(clips, outcome)]

    def number(column: str) -> str:
        own = f"number({_string(column)})"
        if not pooling or column in sample.design_columns:
            return own
        return f"pooled({own}, {' * '.join(weights)})" if column == outcome else f"pooled({own})"

    yield from [_POOLING] * int(pooling)
    yield "d <- data.frame(clip = clips$observation)"
    for column, name in names.items():
        is_number = pd.api.types.is_numeric_dtype(clips[column])
        values = number(column) if is_number else f"text({_string(column)})"
        if column in sample.levels:
            present = set(fit.columns[column])
            levels = [level for level in sample.levels[column] if level in present]
            listed = ", ".join(levels if is_number else map(_string, levels))
            values = f"factor({values}, levels = c({listed}))"
        yield f"d${name} <- {values}"
    if fit.exposure:
        product = " * ".join(map(number, weight_columns(clips, outcome)))
        unit = exposure_unit(outcome)
        yield f"d${OBSERVED} <- {product}" + f" / {unit:g}" * (unit != 1)
    yield "d <- na.omit(d[!duplicated(d$clip), ])"
    if fit.added:
        yield "# A level without any event has no ratio, so one of its clips is given one."
    for event in fit.added:
        clip = sample.tables[MIN_CONFIDENCE]["observation"][fit.rows[event.row]]
        yield f'd${names[outcome]}[d$clip == "{clip}"] <- {event.value:.10g}'


def _model(fit: MixedFit, names: dict[str, str], response: Variable) -> Iterator[str]:
    crossed = {v for term in fit.formula.terms if len(term) > 1 for v in term}
    centred = {v for v in crossed if not fit.layout.predictors[v].levels}

    def write(variable: Variable) -> str:
        return str(replace(variable, column=names.get(variable.column, variable.column)))

    def formula(model: Formula, *, centre: bool = False) -> str:
        fixed = replace(model, random=None).text(
            lambda v: f"scale({write(v)}, scale = FALSE)" if centre and v in centred else write(v)
        )
        return " + ".join([fixed, *(term.text(write) for term in model.random or ())])

    def call(model: Formula, options: str = "") -> str:
        return f"{'lmer' if model.random else 'lm'}({formula(model)}, d{options})"

    model, (constant, sampling) = fit.formula, fit.solution.residual_parts
    time, options = f"d${OBSERVED}" if fit.exposure else "rep(1, nrow(d))", ""
    if link := _LINKS.get(fit.family):
        model = replace(model, response=Variable("working"))
        yield _ROUNDS.format(
            *link,
            y=write(response),
            time=time,
            constant=constant,
            sampling=sampling,
            fit=f"suppressMessages({call(model, ', weights = weight')})",
            kind="marginal" if fit.marginal else "penalised",
            fitted="drop(model.matrix(fit) %*% coef(summary(fit))[, 1])"
            if fit.marginal
            else "fitted(fit)",
            spread=_SPREAD * bool(model.random and not fit.marginal),
        )
    if sampling:
        options = ", weights = " + ("1 / noise" if link else OBSERVED)
        yield (
            "# Short clips are noisier"
            + "; (1|clip) is the noise that length does not lessen." * (constant > 0)
        )
        if constant:
            model = replace(model, random=(*(model.random or ()), RandomTerm(("clip",))))
            options += f",\n            control = {_LENIENT}"
    yield f"fit <- {call(model, options)}"
    yield "print(summary(fit), correlation = FALSE)"
    tested = "fit"
    if centred:
        yield "# A factor is tested at the mean of a number that it interacts with."
        yield f"{(tested := 'centred')} <- update(fit, {formula(model, centre=True)})"
    if model.random:
        yield f"tests <- anova({tested}, type = 3)"
    else:
        yield 'options(contrasts = c("contr.sum", "contr.poly"))  # for type III tests'
        yield f'tests <- drop1(update({tested}), . ~ ., test = "F")[-1, ]'
    yield "print(tests)"
    yield 'if (requireNamespace("emmeans", quietly = TRUE)) {'
    yield '  emmeans::emm_options(lmer.df = "satterthwaite", lmerTest.limit = Inf)'
    yield "  grid <- emmeans::ref_grid(fit, data = d)"
    if link:
        yield f'  grid <- update(grid, tran = "{"logit" if fit.family == "share" else "log"}")'
    for variable in (v for v, found in fit.layout.predictors.items() if found.levels):
        scale = ', type = "response"' * bool(link)
        yield f'  print(suppressMessages(emmeans::emmeans(grid, "{write(variable)}"{scale})))'
    yield "}"
