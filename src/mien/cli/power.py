"""`mien power`."""

import argparse
from pathlib import Path

from mien.cli import shared

_EFFECT = """the least difference between two levels (or slope) that matters, in the outcome's
units or like 20%%; by default the pilot's own"""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the --out folder of a pilot's mien run")
    add("--effect", help=_EFFECT)
    add("--term", help="the term to plan for; by default condition, or else the first")
    add("--clips", type=int, nargs="+", metavar="N", help="for each subject and condition (1 2 4)")
    add("--power", type=_share, dest="target", metavar="P", help="the power wanted (0.8)")
    add("--studies", type=int, metavar="N", help="simulated for each number of clips (600)")
    add("--seed", type=int, help="for the simulations (0)")


def run(arguments: argparse.Namespace) -> int:
    """Print the subjects needed for each number of clips."""
    from mien.batch.progress import progress_bar
    from mien.study.power import FOLDER, plan_study

    names = ("term", "effect", "clips", "target", "studies", "seed")
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    with progress_bar("Simulating") as advance:
        found = plan_study(arguments.results, **given, on_progress=advance)
    print(
        f"For {found.target:.0%} power to find {found.effect} in {found.outcome} by {found.term}:"
    )
    for clips, subjects, power in found.needed.itertuples(index=False):
        size = f"{subjects:.0f} subjects in all ({power:.0%})"
        size = size if subjects > 0 else f"over {found.curves['subjects'].max()} subjects"
        print(f"  {size}, with {clips} clip{'s' * (clips != 1)} for each subject and condition")
    for note in found.notes:
        shared.say(f"note: {note}")
    shared.say(f"The curves are in {arguments.results / FOLDER / 'power.svg'}")
    return 0


def _share(text: str) -> float:
    """0.8, 0,8, 80 and 80% are all one."""
    value = float(text.replace(",", ".").removesuffix("%"))
    return value / 100 if value > 1 else value
