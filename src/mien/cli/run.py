"""`mien run`."""

import argparse
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    shared.add_input_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--no-previews", action="store_true", help="make no small copies of videos and pictures"
    )
    add = parser.add_argument_group("design").add_argument
    add("--design", type=Path, metavar="FILE", help="CSV, TSV or xlsx: file, subject, group, ...")
    add("--pattern", help='read the design from file names, as in "{condition}_{subject}_*"')
    add("--events", type=Path, metavar="FILE", help="BORIS events; each state is a condition")
    add = parser.add_argument_group("statistics").add_argument
    lists = {"nargs": "+", "action": "extend", "type": _names, "default": []}
    add("--factors", **lists, metavar="COLUMN", help="more factors and covariates for the model")  # type: ignore[arg-type]
    add("--formula", help='the whole model, as in "group * condition + age"')
    add(
        "--outcomes",
        **lists,  # type: ignore[arg-type]
        metavar="NAME",
        help="what to analyse, the primary one first: E_face (default), eye_opening, blink_rate, "
        "AU12, ...; or a family: E, D, measures, head_pose, action_units, emotions",
    )
    add(
        "--reference",
        nargs="+",
        action="extend",
        type=_reference,
        default=[],
        metavar="FACTOR=LEVEL",
        help="the level that a factor's coefficients are compared with",
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the study, and say what it found and where the results are."""
    from mien.study.pipeline import run_study
    from mien.study.plan import AnalysisOptions

    options = AnalysisOptions(
        factors=[name for names in arguments.factors for name in names],
        formula=arguments.formula,
        outcomes=[name for names in arguments.outcomes for name in names],
        reference=dict(arguments.reference),
    )
    with shared.batch_with_progress(arguments) as batch:
        study = run_study(
            arguments.inputs,
            arguments.out,
            design=arguments.design,
            pattern=arguments.pattern,
            events=arguments.events,
            options=options,
            load=shared.load_options(arguments),
            batch=batch,
            previews=not arguments.no_previews,
        )
    for line in (*(f"warning: {warning}" for warning in study.warnings), *study.findings):
        shared.say(line)
    used = (study.clips["excluded"] == "").sum()
    shared.say(f"{used} of {len(study.clips)} clips used; open {arguments.out / study.report.name}")
    return shared.exit_status(study.outcomes)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _reference(text: str) -> tuple[str, str]:
    factor, _, level = (part.strip() for part in text.partition("="))
    if not factor or not level:
        raise argparse.ArgumentTypeError(f'write FACTOR=LEVEL, as in group=control, not "{text}"')
    return factor, level
