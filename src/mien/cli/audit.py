"""`mien audit`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mien.batch.progress import progress_bar
from mien.cli import shared
from mien.core.errors import UsageError

if TYPE_CHECKING:
    from mien.audit.verdicts import Results


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="a folder with a folder of pictures or videos for each class, or a table with the "
        "columns file, label and, if known, subject",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="results; use it again to resume")
    add(
        "--model",
        action="append",
        default=[],
        help="openai:NAME, gemini:NAME, ollama:NAME, NAME@URL[#KEY_VARIABLE], or hf:NAME to run "
        "one here; repeat to compare; without any, only the baselines run",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="count the requests; send none")
    add("--rescore", action="store_true", help="score the stored answers; send nothing")
    add("--retry-failed", action="store_true", help="ask again where a reply was unusable")
    _add_design_options(parser)
    add = parser.add_argument_group("requests").add_argument
    add("--max-tokens", type=int, metavar="N", help="longest reply (2048)")
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="default: 0 for hf: and ollama:, else the endpoint's",
    )
    add("--concurrency", type=int, metavar="N", help="requests at once (4)")
    add("--retries", type=int, metavar="N", help="after a time-out, 429 or server error (5)")
    add("--timeout", type=float, metavar="SECONDS", help="for one request (300)")
    add("--device", type=str.lower, choices=["cpu", "cuda"], help="for local networks (cpu)")
    add("--split-images", action="store_true", help="let SmolVLM and its kind tile pictures")


def _add_design_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("pictures").add_argument
    add("--per-class", type=int, metavar="N", help="most pictures from each class (50)")
    add("--frames", type=int, metavar="N", help="face crops from each video (5)")
    add("--seed", type=int, help="for the sample, placement, folds and bootstrap (0)")
    add("--scenes", type=Path, metavar="DIR", help="a folder of photos for each kind of scene")
    add("--only", type=_names, metavar="A,B", help="these scenes, with the original and controls")
    add("--baselines", type=_names, metavar="A,B", help="dinov2,landmarks,background (all) or none")
    add = parser.add_argument_group("prompts").add_argument
    add(
        "--prompt",
        action="append",
        dest="prompts",
        metavar="PROMPT",
        help="none, dog, expert or panel (default), with +forced, +brief or +letters if you like; "
        "or a .toml or .txt file; repeat to compare",
    )
    add("--reference", type=Path, metavar="PDF", help="also ask each prompt with this attached")
    add("--examples", type=int, metavar="N", help="also ask each prompt with N examples a class")
    add("--synonyms", type=Path, metavar="TOML", help="words that count as each class")


def run(arguments: argparse.Namespace) -> int:
    """Print the verdicts, or for a dry run the counts."""
    from mien.audit import Audit, Design, Sampling, Settings

    if arguments.rescore and not arguments.model:
        raise UsageError("--rescore would do nothing here: name the --model whose answers to score")
    sampling = Sampling(**shared.given(arguments, Sampling))
    design = Design(**shared.given(arguments, Design), sampling=sampling)
    with _progress_by_step() as progress:
        audit = Audit(
            arguments.data,
            arguments.model,
            arguments.out,
            design,
            Settings(**shared.given(arguments, Settings)),
            retry_failed=arguments.retry_failed,
            progress=progress,
        )
        results = None if arguments.dry_run else audit.run(ask=not arguments.rescore)
    if results is None:
        print(audit.requests().to_string(index=False) if audit.models else "no model, no requests")
    else:
        _print_results(results)
        shared.say(f"report: {arguments.out / 'report.html'}")
    problems = audit.problems if results is None else results.problems
    for problem in problems:
        shared.say(f"error: {problem}")
    return int(bool(problems))


def _names(text: str) -> list[str]:
    return [name for part in text.lower().split(",") if (name := part.strip()) not in ("", "none")]


@contextmanager
def _progress_by_step() -> Iterator[Callable[[str, float], None]]:
    from rich.markup import escape

    with ExitStack() as stack:
        bars: dict[str, Callable[[float], None]] = {}

        def advance(step: str, share: float) -> None:
            if step not in bars:
                stack.close()
                bars.clear()
                bars[step] = stack.enter_context(progress_bar(escape(step)))
            bars[step](share)

        yield advance


def _print_results(results: Results) -> None:
    from mien.audit.verdicts import HEADLINES

    for row in results.verdicts.itertuples():
        print(f"{row.model} on {row.dataset}, prompt {row.prompt}:")
        print(f"  {HEADLINES[str(row.verdict)]} {row.reason}")
    if len(results.baselines):
        table = results.baselines[["dataset", "model", "answered", "accuracy", "chance"]]
        table = table.rename(columns={"model": "baseline"})
        print(table.to_string(index=False, float_format="{:.2f}".format))
