"""`mien review`."""

import argparse
from contextlib import suppress
from pathlib import Path

from mien.cli import shared


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the --out folder of mien run")
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the address")
    add = parser.add_argument_group("if they have moved since the run").add_argument
    add("--inputs", nargs="+", type=Path, default=[], metavar="INPUT", help="as for mien run")
    add("--design", type=Path, metavar="FILE", help="as for mien run")


def run(arguments: argparse.Namespace) -> int:
    """Serve the app until Ctrl-C."""
    from mien.batch.runner import use_one_thread
    from mien.review.server import open_in_browser, serve
    from mien.review.session import Session

    def announce(address: str) -> None:
        print(address, flush=True)
        shared.say("Open that address. Each correction is saved at once; Ctrl-C stops the app.")
        if not arguments.no_browser:
            open_in_browser(address)

    use_one_thread()
    session = Session(arguments.results, arguments.inputs, arguments.design)
    with suppress(KeyboardInterrupt):
        serve(session, arguments.port, announce)
    return 0
