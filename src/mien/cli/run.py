"""`mien run`."""

import argparse
from functools import partial
from pathlib import Path

from mien.cli import shared

_OUTCOMES = """what to analyse, the primary one first: E_face (default), eye_opening, blink_rate,
lick_latency, pant_share, AU12, ...; or a family: E, D, measures, head_pose, rates, shares,
action_units, emotions"""
_PREDICT = "ask whether condition, or this factor, can be told from the face in unseen subjects"
_REFERENCE = "the level that a factor's coefficients are compared with"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for the results")
    add("--no-previews", action="store_true", help="make no small copies of videos and pictures")
    add = parser.add_argument_group("design").add_argument
    add("--design", type=Path, metavar="FILE", help="CSV, TSV or xlsx: file, subject, group, ...")
    add("--pattern", help='read the design from file names, as in "{condition}_{subject}_*"')
    add("--events", type=Path, metavar="FILE", help="BORIS events; each state is a condition")
    add = parser.add_argument_group("behaviours").add_argument
    shared.add_behaviours(add)
    add("--coding", type=Path, metavar="FILE", help="count your own coded events instead of mien's")
    add = parser.add_argument_group("statistics").add_argument
    add("--formula", help='the whole model, as in "group * condition + age"')
    add("--predict", nargs="?", const=True, default=False, metavar="FACTOR", help=_PREDICT)
    add = partial(add, nargs="+", action="extend", default=[])
    add("--factors", metavar="COLUMN", help="more factors and covariates for the model")
    add("--outcomes", metavar="NAME", help=_OUTCOMES)
    add("--reference", type=_reference, metavar="FACTOR=LEVEL", help=_REFERENCE)


def run(arguments: argparse.Namespace) -> int:
    """Run the study, and say what it found and where the results are."""
    from mien.study import AnalysisOptions, run_study
    from mien.study.page.results import tally

    factors, outcomes = _names(arguments.factors), _names(arguments.outcomes)
    reference = dict(arguments.reference)
    more = {name: getattr(arguments, name) for name in ("predict", "behaviours", "coding")}
    options = AnalysisOptions(factors, arguments.formula, outcomes, reference, **more)
    study = run_study(
        arguments.inputs,
        arguments.out,
        design=arguments.design,
        pattern=arguments.pattern,
        events=arguments.events,
        options=options,
        load=shared.load_options(arguments),
        batch=shared.batch_of(arguments),
        previews=not arguments.no_previews,
    )
    for line in (*(f"warning: {warning}" for warning in study.warnings), *study.findings):
        shared.say(line)
    if study.unused:
        names = ", ".join(study.unused)
        shared.say(f"Not in the model or the report, but copied to clips.csv: {names}")
    shared.say(f"{tally(study.clips)} clips used; open {arguments.out / study.report.name}")
    return int(bool(study.errors))


def _names(typed: list[str]) -> list[str]:
    return [name.strip() for name in ",".join(typed).split(",") if name.strip()]


def _reference(text: str) -> tuple[str, str]:
    factor, _, level = (part.strip() for part in text.partition("="))
    if not factor or not level:
        raise argparse.ArgumentTypeError(f'write FACTOR=LEVEL, as in group=control, not "{text}"')
    return factor, level
