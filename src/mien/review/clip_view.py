"""One clip as the app shows it: the stored tracks with today's edits, and what a run would measure.

The page counts a clip's frames from 0; a record is the same frame in the whole recording.
"""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.batch.cache import tracks_path
from mien.batch.inputs import TRACKS, Input
from mien.core.edits import SAME_FRAME, Action, Edit, apply_edits, places
from mien.core.errors import InputError, MienError, collecting_notices
from mien.core.events import Coding
from mien.core.files import stamp_of
from mien.core.tracks import scheme_of
from mien.io.track_files import read
from mien.measure.expression import REASONS
from mien.measure.movement import measure_movement
from mien.measure.series import LEAST_VISIBILITY, MIN_CONFIDENCE, face_series, true_runs
from mien.report.player import MEANINGS, drawing_of
from mien.review.session import Clip, Session
from mien.study.clip_events import RecordingEvents
from mien.study.clips import series_within, stretch_of
from mien.study.corrections import decide, decided_tracks, misfits
from mien.study.footage import Stretch
from mien.study.record import digest
from mien.tracking.subjects import JOIN, choose_subject

_PHRASES = (*REASONS, "left out, in the design or here")


def stored_tracks(session: Session, clip: Clip) -> xr.Dataset:
    """The clip's whole recording, as the tracker left it."""
    path = tracks_path(session.out / TRACKS, Input(Path(), clip.file))
    if not path.exists() and (entry := session.study.inputs.get(clip.file)) and entry.is_tracks:
        path = entry.path
    if not clip.has_tracks or not path.exists():
        raise MienError("This clip has no stored tracks. Update the results to make them.")
    return _read(path, stamp_of(path))


@lru_cache(2)
def _read(path: Path, stamp: tuple[int, ...]) -> xr.Dataset:
    with collecting_notices():
        return read(path)


class ClipView:
    """`tracks` have the edits, and `subject` is an index into them, or None if it is in doubt."""

    def __init__(self, session: Session, clip: Clip) -> None:
        self.session, self.clip, self.edits = session, clip, session.edits(clip.file)
        self.rows = session.study.rows[clip.file]
        self.edited = apply_edits(stored_tracks(session, clip), self.edits)
        self.decision = decide(self.edited, clip.row, self.rows)
        self.tracks = decided_tracks(self.edited, [self.decision])
        self.time, self.names = (
            self.tracks["time"].values,
            self.tracks["individual"].values.tolist(),
        )
        with collecting_notices():
            entry = Input(Path(), clip.file)
            self.stretch = stretch_of(entry, self.time, clip.row, self.decision.stretches)
        self.records = np.arange(len(self.time))[self.stretch.records]
        if not len(self.records):
            raise MienError("No frame lies between this clip's start and end.")
        self.choice = choose_subject(self.tracks, self.stretch.records, self.decision.individual)
        self.subject = None if self.choice.doubt else self.choice.candidates[0]
        has_points = "position" in self.tracks and "scheme" in self.tracks.attrs
        self.scheme = scheme_of(self.tracks) if has_points else None
        self.confidence = self.tracks["face_confidence"].values

    @property
    def version(self) -> str:
        """A request that names a face or a frame is good only for the view that showed them."""
        return f"{self.tracks.attrs.get('content_hash')} {digest(self.edits)}"

    def record(self, frame: Any) -> int:
        """The record of one of the page's frames."""
        if not (isinstance(frame, int) and 0 <= frame < len(self.records)):
            raise InputError(f"the clip has no frame {frame}")
        return int(self.records[frame])

    def face(self, name: Any) -> int:
        """The index of a face that the page names."""
        if name not in self.names:
            raise InputError("Choose a face first.")
        return self.names.index(name)

    def described(self) -> dict[str, Any]:
        """All that the page draws but pictures and points."""
        shown, session = self.stretch.records, self.session
        subject = [] if self.subject is None else [self.names[self.subject]]
        present = np.isfinite(self.confidence[shown, : self.edited.tracks.sizes["individual"]])
        entry, attrs = session.study.inputs.get(self.clip.file), self.tracks.attrs
        notes = self.choice.notes + self.decision.notes
        shape = self.scheme.shape if self.scheme else None
        if not present.any():
            notes.append("no face was found")
        if not entry:
            notes.append("the video is not where it was; start mien review with --inputs FOLDER")
        return {
            "code": self.clip.code,
            "version": self.version,
            "labels": session.labels(self.clip) or session.subject_label(self.clip),
            "time": _plain(self.time[shown], 4),
            "size": [int(attrs.get(side, 0)) for side in ("width", "height")],
            "filmed": bool(entry and not entry.is_tracks),
            "scheme": drawing_of(self.scheme, every_point=True),
            "points": self.scheme.points if self.scheme else [],
            "shape": None if shape is None else _plain(shape[:, :2], 3),
            "faces": [
                {"name": name, "runs": true_runs(own).tolist()}
                for name, own in zip(self.names, present.T, strict=False)
                if own.any()
            ],
            "subject": subject[0] if subject else None,
            "pieces": [*subject, *(part for name in subject for part in name.split(JOIN))],
            "doubt": self.choice.doubt,
            "barred": session.discreet(self.decision.barred, self.clip),
            "notes": notes,
            "threshold": MIN_CONFIDENCE,
            "meanings": MEANINGS,
            "excluded": self.stretch.excluded.astype(int).tolist(),
            "edits": self._edit_lines(),
            **self._traces,
            **self._events,
        }

    def faces_in(self, first: int, count: int) -> list[list[dict[str, Any]]]:
        """For each of these frames, every face with its points, or else its box."""
        tracks, frames = self.edited.tracks, []
        position = tracks["position"].values if self.scheme else None
        seen = self.tracks["visibility"].values if "visibility" in self.tracks else None
        for record in self.records[first : first + count]:
            centres, sizes = places(tracks, record)
            faces = []
            for index in np.flatnonzero(np.isfinite(sizes)):
                face = {"name": self.names[index], "points": [], "hidden": []}
                face |= {"centre": _plain(centres[:, index], 3), "size": float(sizes[index])}
                if position is not None:
                    face["points"] = _plain(position[record, :, :, index].T, 3)
                if seen is not None:
                    hidden = seen[record, :, index] < LEAST_VISIBILITY
                    face["hidden"] = np.flatnonzero(hidden).tolist()
                faces.append(face)
            frames.append(faces)
        return frames

    @cached_property
    def _traces(self) -> dict[str, Any]:
        """The subject's confidence, and by region its E and why that is missing."""
        found: dict[str, Any] = {"confidence": [], "parts": [], "phrases": _PHRASES}
        if self.subject is None:
            return found
        found["confidence"] = _plain(self.confidence[self.stretch.records, self.subject], 2)
        if not self.scheme or len(self.records) < 2:
            return found
        series = face_series(self.tracks.isel(individual=[self.subject]))[0]
        movement = measure_movement(series_within(series, self.stretch))
        # Fast footage is measured at about 25 Hz, and each frame shows the step under way.
        steps = np.searchsorted(movement.series.time, self.time[self.records] - 1e-6)
        steps = steps.clip(max=len(movement.series.time) - 1)
        codes = np.where(self.stretch.excluded[:, None], len(REASONS), movement.reasons[steps])
        for region, own in zip(self.scheme.regions, codes.T, strict=True):
            values = _plain(movement.at_frames(f"E_{region}")[steps], 3)
            found["parts"].append({"name": region, "values": values, "codes": own.tolist()})
        return found

    @cached_property
    def coding(self) -> Coding:
        """The subject's events in the whole recording, revised."""
        if self.subject is None:
            return {}
        whole = Stretch(slice(0, len(self.time)), np.zeros(len(self.time), bool))
        asked = {"subject": self.clip.row["subject"] or ""}
        with collecting_notices():
            known = self.session.study.behaviours, self.clip.file, self.rows
            events = RecordingEvents(*known, self.tracks, {}, self.edited.placed)
            found = events.clip(self.subject, whole, asked, MIN_CONFIDENCE)[0]
        return found.coding if found else {}

    @property
    def _events(self) -> dict[str, Any]:
        """Whole, as they are judged; but none that lies outside the frames that count."""
        kept = self.time[self.stretch.kept]
        judged = {(e.what, at) for e in self.edited.placed for at in (e.start, e.to_start)}
        events = [
            {"name": name, "start": span[0], "end": span[1], "confidence": confidence}
            | {"yours": (name, span[0]) in judged}
            for name, bouts in self.coding.items()
            for span, confidence in zip(
                bouts.spans.tolist(), _plain(bouts.confidence, 3), strict=True
            )
            if np.diff(np.searchsorted(kept, np.subtract(span, SAME_FRAME))).item()
        ]
        return {"behaviours": list(self.coding), "events": sorted(events, key=lambda e: e["start"])}

    def _edit_lines(self) -> list[dict[str, Any]]:
        """The file's edits, since one of another clip can change this one's tracks."""
        faults = {edit.row: why for edit, why in misfits(self.edited, self.rows).items()}
        placed = {edit.row: edit for edit in self.edited.placed}
        return [
            {
                "text": _words(edit),
                "time": _plain(np.array(edit.time if np.isnan(edit.start) else edit.start), 4),
                "fault": faults.get(edit.row, ""),
            }
            for edit in (placed.get(given.row, given) for given in self.edits)
        ]


def _words(edit: Edit) -> str:
    when = f"at {edit.time:.2f} s" * bool(np.isfinite(edit.time))
    if np.isfinite([edit.start, edit.end]).all() and edit.action != Action.CLIP:
        when = f"{edit.start:.2f}\u2013{edit.end:.2f} s"
    elif edit.action == Action.REGION:
        when = "throughout"
    if edit.action == Action.MOVE_EVENT:
        when += f" to {edit.to_start:.2f}\u2013{edit.to_end:.2f} s"
    reason = f"({edit.reason})" * bool(edit.reason)
    return " ".join(filter(None, [edit.action, edit.what, when, reason]))


def _plain(values: np.ndarray, decimals: int) -> Any:
    """As nested lists for JSON, with None for NaN."""
    rounded = values.astype(float).round(decimals)
    return np.where(np.isfinite(rounded), rounded, None).tolist()  # type: ignore[call-overload]
