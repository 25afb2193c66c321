"""Behaviours from a lab's own coding: from coded events to a folder that `mien events` takes."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mien.batch.cache import load_tracks
from mien.batch.inputs import Input, find_inputs
from mien.batch.options import LoadOptions, prepare
from mien.batch.results_folder import claimed, without_folders
from mien.batch.runner import Batch
from mien.behaviour.comparison import TOLERANCE, compare
from mien.behaviour.definitions import DEFINITIONS_FILE, Criterion, Definition
from mien.behaviour.detection import bouts_of, recording
from mien.behaviour.learned import FAMILY, classify, features_of, signals_of, standardised
from mien.behaviour.sources import Sources
from mien.core.classifiers import Arrays
from mien.core.errors import InputError, UsageError, notice
from mien.core.events import (
    OBSERVED,
    Coding,
    behaviour_key,
    behaviours_in,
    bouts_in,
    contains,
    union,
)
from mien.core.files import atomic_path, write_text
from mien.io.coding import by_subject, names_faces, read_coding
from mien.io.names import InputIndex
from mien.io.tables import raise_problems, write_csv
from mien.measure.series import mean_present
from mien.stats.prediction import subject_folds
from mien.tracking.subjects import choose_subject, with_joins
from mien.train.units import SCORES_FILE, SKIPPED_FILE, UnitTraining, check_request, fit_classifiers

ARRAYS_FILE = Path(DEFINITIONS_FILE).with_suffix(".npz").name
# The signals that tell what a face does, and not where or how it was filmed.
FAMILIES = ("states", "measures", "head_pose", "movement", "action_unit", "blendshapes", "gaze")
MOST_FRAMES = 30_000  # of each kind, with a behaviour and without; neighbours add little
LEAST_EVENTS, LEAST_F1 = 5, 0.5  # on held-out subjects, for a behaviour to count as proven
_MOST_GAP, _MOST_SMOOTH = 0.3, 0.5  # seconds


@dataclass(frozen=True)
class _Clip:
    subject: str  # "" if the coding names none
    file: str
    scheme: str
    time: NDArray[np.float64]
    rate: float
    segment: NDArray[np.integer]
    signals: pd.DataFrame
    coding: Coding

    def features(self, names: Sequence[str]) -> NDArray[np.float32]:
        return features_of(self.signals[names].to_numpy(), self.rate)

    def in_view(self) -> NDArray[np.bool_]:
        return self.signals.notna().to_numpy().any(1)

    def present(self, behaviour: str) -> NDArray[np.float64]:
        """For each frame 1, 0, or NaN where the coder or the tracker could not see."""
        bouts = self.coding[behaviour]
        # A point event stands for the moments around it.
        spans = union(bouts.spans + np.array([-TOLERANCE, TOLERANCE]) * (np.diff(bouts.spans) == 0))
        judged = contains(bouts.seen, self.time) & self.in_view()
        return np.where(judged, contains(spans, self.time), np.nan)


def train_behaviours(
    coding: str | Path,
    out: str | Path,
    *,
    media: str | Path | None = None,
    behaviours: Sequence[str] = (),
    classifier: str = "trees",
    folds: int = 5,
    load: LoadOptions | None = None,
    batch: Batch | None = None,
) -> UnitTraining:
    """Learn coded behaviours from the tracked signals, and write a folder that `find_events` takes.

    Scores come from subject-wise folds; the stored model is then fitted on all subjects.

    Args:
        coding: A BORIS project or export, or a table with file, subject, behavior, start and end.
        out: The folder to write. One that holds a model already is refused.
        media: The folder with the videos or their track files; by default, the coding's.
        behaviours: Which to learn; by default, all that two subjects or more show.
        classifier: "trees" for boosted trees, or "svm" for a line.
        folds: How many groups of subjects are held out in turn.
        load: The species, model and so on.
        batch: Where the files are tracked. The default is one at a time.

    Returns:
        The scores, and the files that were skipped.

    Examples:
        >>> import tempfile, mien
        >>> from mien.simulate.acting import acted_tracks
        >>> home, lines = tempfile.TemporaryDirectory(), ["file,subject,behavior,start,end"]
        >>> for at, dog in enumerate(("rex", "bo", "max"), 1):
        ...     mien.write(acted_tracks(6, gape=[(at, at + 1)]), f"{home.name}/{dog}.mp4.nc")
        ...     lines.append(f"{dog}.mp4,{dog},howl,{at},{at + 1}")
        >>> _ = (table := Path(home.name, "coding.csv")).write_text("\\n".join(lines))
        >>> result = train_behaviours(table, Path(home.name, "howls"), classifier="svm")
        >>> result.scores[["behavior", "f1"]].values.tolist()
        [['howl', 1.0]]
        >>> home.cleanup()
    """
    path, out, load = Path(coding), Path(out), load or LoadOptions()
    check_request(out, (DEFINITIONS_FILE, ARRAYS_FILE), load.tracking, classifier)
    events = read_coding(path)
    coded = behaviours_in(events)
    names = list(dict.fromkeys(map(behaviour_key, behaviours))) or coded
    if unknown := [name for name in names if name not in coded]:
        raise UsageError(f'{path}: has no behaviour "{unknown[0]}", only {", ".join(coded)}')
    inputs = _inputs(events["file"].unique(), path, media)
    if len(set(inputs.values())) < 2 or folds < 2:
        raise UsageError("scoring on held-out subjects needs two files or more, and two folds")
    rows = dict(list(events.groupby(events["file"].map(lambda name: inputs[name].name))))
    job = partial(_read_clips, load=load, rows=rows, behaviours=names)
    entries = prepare(load, list(dict.fromkeys(inputs.values())))
    with claimed(out):
        outcomes = (batch or Batch(jobs=1)).run(job, entries)
        faults = [(one.entry.name, without_folders(one.error)) for one in outcomes if one.error]
        clips = [clip for outcome in outcomes for clip in outcome.value or ()]
        scores, arrays, ways = _learn(clips, names, classifier, folds, path)
        result = UnitTraining(scores, pd.DataFrame(faults, columns=["file", "reason"]))
        write_csv(result.scores, out / SCORES_FILE)
        write_csv(result.skipped, out / SKIPPED_FILE)
        with atomic_path(out / ARRAYS_FILE) as partial_file:
            np.savez_compressed(partial_file, **arrays)  # type: ignore[arg-type]
        write_text(out / DEFINITIONS_FILE, _toml(ways, scores.set_index("behavior")))
    return result


def _inputs(files: Sequence[str], coding: Path, media: str | Path | None) -> dict[str, Input]:
    """The video or track file of each name; a path that holds on this computer comes first."""
    paths = {name: coding.parent / name for name in ([] if media else files)}
    # Path.is_file raises if a name is too long.
    found = {n: Input(p, without_folders(n)) for n, p in paths.items() if os.path.isfile(p)}  # noqa: PTH113
    if len({entry.name for entry in found.values()}) < len(found):
        found = {name: Input(entry.path, name) for name, entry in found.items()}
    if len(found) < len(files):
        entries = {
            entry.name: entry for entry in find_inputs(media or coding.parent, skip=[coding])
        }
        index = InputIndex({name: entry.path for name, entry in entries.items()})
        matches = index.find_all(name for name in files if name not in found)
        hint = "Give the videos' folder with --media"
        raise_problems(
            [f"{coding.name}: {m} {hint}" for m in matches.values() if not isinstance(m, str)]
        )
        found |= {name: entries[str(match)] for name, match in matches.items()}
    return found


def _read_clips(
    entry: Input, load: LoadOptions, rows: dict[str, pd.DataFrame], behaviours: list[str]
) -> list[_Clip]:
    subjects, clips = by_subject(rows[entry.name]), []
    tracks = with_joins(load_tracks(entry, load), ["", *subjects])
    by_face = len(subjects) > 1 or names_faces(rows[entry.name], tracks["individual"].values)
    sources = Sources(tracks)
    names = [name for name in sources.names if name.startswith(FAMILIES)]
    faces = [str(name).casefold() for name in tracks["individual"].values]
    slowed, whole = float(tracks.attrs.get("slowed", 1)), recording(sources.time, sources.rate)
    for subject, events in subjects.items():
        choice = choose_subject(tracks, asked=subject if by_face else "")
        if choice.doubt:
            raise InputError(
                f"which of faces {', '.join(faces)} was coded is not clear; give its number as the "
                f'subject, also in a row "{OBSERVED}"'
            )
        index = choice.candidates[0]
        if sources.are_stills or not (names and sources.in_view()[:, index].any()):
            raise InputError("no face with signals to learn from was found; is --species right?")
        coding = bouts_in(events, behaviours, whole * slowed)
        clips.append(
            _Clip(
                # Faces' numbers within a file are nobody's names.
                subject="" if by_face else subject,
                file=entry.name,
                scheme=sources.scheme.name if sources.scheme else "",
                time=sources.time,
                rate=sources.rate,
                segment=tracks["segment"].values[:, index],
                signals=pd.DataFrame(signals_of(sources, names, index), columns=names),
                coding={name: bouts.scaled(1 / slowed) for name, bouts in coding.items()},
            )
        )
    return clips


def _learn(
    clips: list[_Clip], asked: list[str], classifier: str, folds: int, path: Path
) -> tuple[pd.DataFrame, Arrays, list[Definition]]:
    subjects = _subjects(clips, path)

    def showing(name: str, code: int) -> int:
        return len({s for s, c in zip(subjects, clips, strict=True) if code in c.present(name)})

    if not (names := [name for name in asked if min(showing(name, 0), showing(name, 1)) >= 2]):
        raise InputError(
            f"{path}: in the {len(clips)} clips that could be used, no behaviour is seen to be "
            "present in two subjects and absent in two"
        )
    signals = [name for name in clips[0].signals if all(name in clip.signals for clip in clips)]
    if len({clip.scheme for clip in clips}) > 1 or not signals:
        raise InputError(f"{path}: its files hold different landmarks or signals")
    pairs: dict[str, list] = {name: [] for name in names}
    for train, test in subject_folds(subjects, folds=folds):
        arrays, ways = _fit([clips[i] for i in train], signals, names, classifier)
        for clip in (clips[i] for i in test):
            scores = np.where(clip.in_view(), classify(arrays, clip.features(signals)).T, np.nan)
            for way, score in zip(ways, scores, strict=True):
                found = bouts_of(way, score, clip.time, clip.rate, clip.segment)
                pairs[way.name].append((clip.coding[way.name], found))
    table = pd.DataFrame({name: compare(own) for name, own in pairs.items()}).T.reindex(asked)
    table["note"] = np.where(table.index.isin(names), "", "not learned: too few subjects")
    sides = {"first": "coded", "second": "found"}
    table = table.rename(columns=sides | {f"{k}_unseen": f"{v}_unseen" for k, v in sides.items()})
    arrays, ways = _fit(clips, signals, names, classifier)
    rate = np.median([clip.rate for clip in clips])
    facts = {"names": names, "signals": signals, "scheme": clips[0].scheme, "rate": rate}
    arrays |= {name: np.array(value) for name, value in facts.items()}
    return table.reset_index(names="behavior"), arrays, ways


def _subjects(clips: list[_Clip], path: Path) -> list[str]:
    """Who is held out together. Where the coding does not say, each file is taken for a subject."""
    is_named = len({clip.subject for clip in clips} - {""}) > 1
    subjects = [clip.subject * is_named or f"/{clip.file}" for clip in clips]
    if unnamed := len({name for name in subjects if name.startswith("/")}):
        notice(
            path,
            f"does not tell whose {unnamed} of the files are, so each is held out alone; the "
            "scores are too good if a subject is in several",
        )
    return subjects


def _fit(
    clips: list[_Clip], signals: list[str], names: list[str], classifier: str
) -> tuple[Arrays, list[Definition]]:
    codes = [np.transpose([clip.present(name) for name in names]) for clip in clips]
    present = np.concatenate(codes)
    used = np.zeros(len(present), bool)
    for rows in map(np.flatnonzero, np.c_[present == 0, present == 1].T):
        used[rows[:: len(rows) * len(names) // MOST_FRAMES + 1]] = True
    parts = np.split(used, np.cumsum([len(own) for own in codes])[:-1])
    features = np.concatenate([c.features(signals)[p] for c, p in zip(clips, parts, strict=True)])
    mean = np.nan_to_num(mean_present(features))
    spread = np.nan_to_num(np.sqrt(mean_present(np.square(features - mean))))
    # With a total variance of 1, one strength of regularisation suits every data set.
    arrays = {"mean": mean, "scale": np.where(spread > 1e-4, spread, np.inf) * len(mean) ** 0.5}
    arrays |= fit_classifiers(standardised(arrays, features), present[used], classifier)
    return arrays, [_definition(name, clips) for name in names]


def _definition(name: str, clips: list[_Clip]) -> Definition:
    """Its bouts may be half as long, and half as far apart, as the coder's briefer ones."""
    spans = [clip.coding[name].spans for clip in clips]
    lengths = np.concatenate([np.diff(own).ravel() for own in spans])
    lengths = np.r_[np.where(lengths > 0, lengths, 2 * TOLERANCE), [TOLERANCE] * (not len(lengths))]
    gaps = np.concatenate([own[1:, 0] - own[:-1, 1] for own in spans])
    shortest = round(float(np.quantile(lengths, 0.1)) / 2, 2)
    gap = round(min(_MOST_GAP, float(np.quantile(np.r_[gaps, 2 * _MOST_GAP], 0.1)) / 2), 2)
    test = Criterion(f"{FAMILY}.{name}", above=0.5)
    return Definition(name, (test,), shortest=shortest, gap=gap, smooth=min(shortest, _MOST_SMOOTH))


def _toml(ways: list[Definition], scores: pd.DataFrame) -> str:
    text = partial(json.dumps, ensure_ascii=False)
    lines = [f"# From mien train-units; the classifiers are in {ARRAYS_FILE}."]
    for way in ways:
        coded, f1 = scores.loc[way.name, ["coded", "f1"]]
        values = {key: getattr(way, key) for key in ("shortest", "gap", "smooth")}
        values["description"] = f"Learned from a coding; held-out F1 {f1:.2f} on {coded:.0f} events"
        values["proven"] = bool(coded >= LEAST_EVENTS and f1 >= LEAST_F1)
        values["offered"] = bool(f1 >= LEAST_F1)
        lines += ["", f"[{text(way.name)}]", *(f"{k} = {text(v)}" for k, v in values.items())]
        lines.append(f"when = [{{ signal = {text(way.signals[0])}, above = {way.when[0].above} }}]")
    return "\n".join(lines) + "\n"
