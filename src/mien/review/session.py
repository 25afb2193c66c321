"""A results folder under review: its clips, its edits, and the run that updates it.

All that the user decides is on disk at once. Only what has been revealed, and a run's progress,
are not.
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from mien.batch.inputs import Input, find_inputs
from mien.batch.results_folder import SHEET, without_folders
from mien.batch.runner import Batch
from mien.core.edits import Action, Edit
from mien.core.errors import InputError, MienError, UsageError
from mien.core.files import stamp_of
from mien.io.edits import EDITS, LEFT_OUT, MISFIT
from mien.io.tables import read_table
from mien.study.clip_events import Behaviours, load_behaviours
from mien.study.clip_table import FAILED, NOT_IN_DESIGN
from mien.study.corrections import load_edits, subject_of
from mien.study.design import ALIASES
from mien.study.record import RECORD, Call, Record, digest, read_record

_LOCK = ".mien-edits-lock"
# The list's order. Within each, the clips with least coverage and confidence come first.
STATES = DECIDE, UNUSED, USED, DECIDED = "needs a decision", "unusable", "used", "left out"
PICKED = "subject picked"  # since the last run; the clip keeps its place in the list


class ChangedError(MienError):
    """What the page showed was changed meanwhile, by another tab or program."""


@dataclass(frozen=True)
class Clip:
    """A row of the design. `row` is its entry in the record, with NaN for an open start or end."""

    code: str  # tells nothing of the file, subject or condition
    row: dict[str, Any]
    faces: int  # rows of clips.csv

    @property
    def file(self) -> str:
        """The input's name."""
        return self.row["file"]

    @property
    def state(self) -> str:
        """One of `STATES`, as of the last run."""
        why = self.row["excluded"]
        if why.startswith((LEFT_OUT, NOT_IN_DESIGN)):
            return DECIDED
        if self.faces > 1 or why.startswith(MISFIT) or "no individual" in why:
            return DECIDE
        return UNUSED if why else USED

    @property
    def has_tracks(self) -> bool:
        """Whether the last run got as far as that."""
        return not self.row["excluded"].startswith((FAILED, NOT_IN_DESIGN))


class Session:
    """`inputs` and `design` stand in for those of the run, if they have moved."""

    def __init__(self, out: Path, inputs: Sequence[Path] = (), design: Path | None = None) -> None:
        self.out, self.revealed = out.absolute(), False
        self.named: set[str] = set()  # clips whose subject's name was asked for
        self.update: dict[str, Any] = {"running": False, "share": 0.0, "error": "", "lines": []}
        self._inputs, self._design, self._starting = list(inputs), design, threading.Lock()
        self._study = lru_cache(1)(lambda stamp: _Study(read_record(out), self))
        self._edits = lru_cache(1)(lambda stamp: load_edits(self.out, self.study.named)[0])
        for path in filter(None, [*inputs, design]):
            if not path.exists():
                raise UsageError(f"{path}: no such file or folder")
        self.edits_by_file()

    @property
    def study(self) -> "_Study":
        """The last run, which may have been made on the command line meanwhile."""
        return self._study(stamp_of(self.out / RECORD))

    @property
    def version(self) -> str:
        """Changes whenever a page should be drawn again."""
        files = self.out / RECORD, self.out / EDITS, self._design_file
        return repr([*map(stamp_of, files), self.revealed])

    @property
    def _design_file(self) -> Path:
        return self._design or self.study.record.call.design or self.out / SHEET

    @property
    def has_new_design(self) -> bool:
        """Whether it was saved after the last run, here or in a spreadsheet."""
        return stamp_of(self._design_file)[:1] > stamp_of(self.out / RECORD)[:1]

    @property
    def call(self) -> Call:
        """The last run's arguments, with the sheet that it left if that has been filled in."""
        call = self.study.record.call
        call = replace(call, inputs=self._inputs or call.inputs, design=self._design or call.design)
        if call.design or call.pattern or call.events or not _is_filled_in(self.out / SHEET):
            return call
        return replace(call, design=self.out / SHEET)

    def clip(self, code: str) -> Clip:
        """The clip that a page names."""
        if code not in self.study.clips:
            raise ChangedError("This clip is no longer in the study.")
        return self.study.clips[code]

    def edits_by_file(self) -> dict[str, list[Edit]]:
        """As edits.csv is now."""
        return self._edits(self.version)

    def edits(self, file: str) -> list[Edit]:
        """One file's."""
        return self.edits_by_file().get(file, [])

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keeps other tabs and servers from writing meanwhile."""
        with FileLock(self.out / _LOCK):
            self._edits.cache_clear()  # a disk's clock can be too coarse to show a change
            yield
            self._edits.cache_clear()

    def stale_files(self) -> set[str]:
        """Those whose edits are not the ones in the results."""
        now, then = self.edits_by_file(), self.study.record.replayed
        return {name for name in {*now, *then} if digest(now.get(name, ())) != then.get(name, "")}

    def discreet(self, text: str, clip: Clip) -> str:
        """A message about a clip, without its file's name unless names are shown."""
        text = without_folders(text)
        if self.revealed:
            return text
        return text.replace(clip.file, "the file").replace(Path(clip.file).name, "the file")

    def listing(self) -> list[dict[str, Any]]:
        """The clips, most doubtful first."""

        def trust(clip: Clip) -> tuple[int, float, str]:
            quality = (clip.row["coverage"] or 0) * (clip.row["confidence"] or 0)
            return STATES.index(clip.state), quality, clip.code

        edits, stale, lines = self.edits_by_file(), self.stale_files(), []
        for clip in sorted(self.study.clips.values(), key=trust):
            row, why, state = clip.row, clip.row["excluded"], clip.state
            why = "several faces: pick the subject" if why.startswith("several") else why
            if clip.faces > 1 and clip.file in stale and _is_picked(clip, edits.get(clip.file, ())):
                state, why = PICKED, "update the results to measure it"
            lines.append(
                {
                    n: row[n] if clip.faces == 1 else None
                    for n in ("coverage", "confidence", "value")
                }
                | {
                    "code": clip.code,
                    "state": state,
                    "why": self.discreet("; ".join(filter(None, [why, *row["notes"]])), clip),
                    "seconds": row["end"] - row["start"] if row["end"] > row["start"] else None,
                    "edits": len(edits.get(clip.file, ())),
                    "stale": clip.file in stale,
                    "opens": clip.has_tracks,
                    "labels": self.labels(clip),
                }
            )
        return lines

    def labels(self, clip: Clip) -> dict[str, Any]:
        """What blind review hides. File names are part of it, since they often hold the rest."""
        named = {"file": clip.file, "subject": clip.row["subject"], **clip.row["labels"]}
        return named if self.revealed else {}

    def subject_label(self, clip: Clip) -> dict[str, Any]:
        """Once asked for, the subject's name, or without a design the file's, to tell its face."""
        return {"subject": clip.row["subject"] or clip.file} if clip.code in self.named else {}

    def start_update(self) -> None:
        """Run the study again on another thread, unless that is under way."""
        with self._starting:
            if not self.update["running"]:
                self.update = {"running": True, "share": 0.0, "error": "", "lines": []}
                threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        from mien.study.page.results import tally
        from mien.study.pipeline import run_study

        try:
            call = self.call
            if not all(map(_exists, call.inputs)) or not self.study.find().keys() & self.study.rows:
                raise UsageError(
                    "the inputs are not where they were. Start mien review again with --inputs "
                    "and their folder"
                )
            batch = Batch(on_progress=lambda share: self.update.update(share=share))
            study = run_study(**vars(call), out=self.out, batch=batch)
            used = f"{tally(study.clips)} clips used."
            self.update["lines"] = [used, *map(without_folders, study.findings)]
        except MienError as error:
            self.update["error"] = without_folders(str(error))
        except Exception as error:
            self.update["error"] = f"internal error ({type(error).__name__}); see the terminal"
            raise
        finally:
            self.update["running"] = False


class _Study:
    """One record's clips, and its inputs as far as they can be found."""

    def __init__(self, record: Record, session: Session) -> None:
        self.record, self._session = record, session
        groups, self.rows = defaultdict(list), defaultdict[str, list](list)
        for row in record.clips:
            key = repr([row[name] for name in ("file", "subject", "start", "end", "individual")])
            groups[hashlib.sha256(key.encode()).hexdigest()[:8]].append(row)
        self.clips: dict[str, Clip] = {}
        for code, rows in groups.items():
            edges = {
                k: float("nan") if rows[0][k] is None else rows[0][k] for k in ("start", "end")
            }
            self.clips[code] = clip = Clip(code, rows[0] | edges, len(rows))
            self.rows[clip.file].append(clip.row)
        self.named = [Input(Path(name), name) for name in self.rows]

    @cached_property
    def behaviours(self) -> Behaviours:
        """The study's, or the usual ones if its definitions or its coding are not at hand."""
        options = self.record.call.options
        try:
            own = load_behaviours(options.behaviours, options.coding, options.outcomes, self.named)
        except MienError:
            own = Behaviours()
        return replace(own, analysed=True)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """By name. These are the only files outside the results that are ever read for a page."""
        return self.find()

    def find(self) -> dict[str, Input]:
        """The inputs as they are now."""
        call = self._session.call
        try:
            skip = map(Path, filter(None, (call.design, call.events, call.options.coding)))
            found = find_inputs(call.inputs, out=self._session.out, skip=skip)
        except UsageError:
            return {}
        return {entry.name: entry for entry in found if entry.path.is_file()}


def _is_picked(clip: Clip, edits: Sequence[Edit]) -> bool:
    own = ("", subject_of(clip.row))
    return any(edit.action == Action.PICK and edit.subject.casefold() in own for edit in edits)


def _is_filled_in(sheet: Path) -> bool:
    """mien itself writes the files' names there, and the numbers of several faces."""
    try:
        cells = read_table(sheet, required=("file", "subject"), aliases=ALIASES).cells
    except InputError:
        return sheet.exists()
    return bool(cells.drop(columns=["file", "individual"], errors="ignore").any(axis=None))


def _exists(path: Path) -> bool:
    """A wildcard is left to the run."""
    return path.exists() or any(mark in str(path) for mark in "*?[")
