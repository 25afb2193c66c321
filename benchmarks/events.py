"""Events against model-labelled dog clips, a planted behaviour learned from BORIS, and speed.

    python benchmarks/events.py [--split tune] [--tracks DIR] [--only PART]

Thresholds are chosen on `tune`, and `test` is only scored. In labels/events_*.csv, sure=0 marks
time that the labeller could not judge, for one behaviour or for `all`.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA

import mien
from mien.batch.runner import use_one_thread
from mien.behaviour.comparison import TOLERANCE, compare, match_events
from mien.behaviour.definitions import load_ethogram
from mien.behaviour.detection import code_tracks, recording, usable_definitions
from mien.behaviour.sources import Sources
from mien.core.events import Bouts, common, length, merged, union, without
from mien.io.boris import Media, write_boris
from mien.media.video import write_video
from mien.simulate.acting import acted_tracks
from mien.simulate.portraits import Motion, Portrait, render_frames
from mien.tracking.subjects import choose_subject, with_joins

LABELS = Path(__file__).with_name("labels")
STILL = "kind == 'still face'"
PROFILE = "shiba_profile_turns_away.mp4"  # its far eye's points collapse, as in a blink
BEHAVIOURS = list(load_ethogram().for_scheme("dog"))


def tracks_of(name, folder):
    stored = folder / f"{name}.nc"
    if not stored.exists():
        video = next(DATA.glob(f"dog_*/{name}"))
        started = time.process_time()
        tracks = mien.detect(video)
        mien.write(tracks.assign_attrs(cpu_seconds=time.process_time() - started), stored)
    return mien.read(stored)


def prominent(tracks):
    """The labels are of the most prominent dog: here, the largest for longest."""
    tracks = with_joins(tracks)
    tracks = tracks.isel(individual=choose_subject(tracks).candidates)
    box = tracks["box"].values
    return tracks.isel(individual=[np.nansum(box[:, 2] - box[:, 0], axis=0).argmax()])


def labelled(rows, name, whole):
    times = rows[["start", "end"]].to_numpy() + whole[0, 0]
    spans = merged(times[(rows["behaviour"] == name) & (rows["sure"] == 1)])
    unsure = union(times[rows["behaviour"].isin([name, "all"]) & (rows["sure"] == 0)])
    return Bouts(spans, np.ones(len(spans)), union(without(whole, unsure), spans))


def clips_of(split, folder, dropped=()):
    for name, rows in pd.read_csv(LABELS / f"events_{split}.csv").groupby("file"):
        tracks = prominent(tracks_of(name, folder)).drop_vars(dropped)
        sources = Sources(tracks)
        whole = recording(sources.time, sources.rate)
        yield name, sources, {own: labelled(rows, own, whole) for own in BEHAVIOURS}


def score(pairs):
    """As `mien agreement` gives it, and `strict`, where what mien did not see counts as absent."""
    blind = [(truth, replace(found, seen=truth.seen)) for truth, found in pairs]
    fair, strict = compare(pairs), compare(blind)
    seen = sum(length(common(truth.seen, found.seen)) for truth, found in pairs)
    return {
        "labelled": strict["first"],
        "seen": seen / strict["seconds"],
        **{key: fair[key] for key in ("first", "second", "precision", "recall", "f1", "kappa")},
        **{key: fair[key] for key in ("onset_error", "icc_count", "icc_duration")},
        "strict_f1": strict["f1"],
        "strict_kappa": strict["kappa"],
    }


def scores(split, folder, dropped=()):
    pairs, names, finding, tracking = defaultdict(list), [], 0.0, 0.0
    still = set(pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t").query(STILL)["file"])
    nothing = Bouts(np.zeros((0, 2)), np.zeros(0), np.zeros((0, 2)))
    for name, sources, truth in clips_of(split, folder, dropped):
        names.append(name)
        started = time.process_time()
        ways = usable_definitions(sources, load_ethogram("all"))[0]
        (coding,) = code_tracks(sources, ways).values()
        finding += time.process_time() - started
        tracking += sources.tracks.attrs["cpu_seconds"]
        for own in BEHAVIOURS:
            pairs[own].append((truth[own], coding.get(own, nothing)))
        for own in coding.keys() & ({"lick", "yawn", "pant"} if name in still else set()):
            if count := coding[own].count():
                print(f"{name} has a still face, and {count} x {own}")
        if name == PROFILE:
            found = coding["blink"].spans
            stray = len(found) - len(match_events(truth["blink"].spans, found, TOLERANCE))
            print(f"{name}: {len(found)} blinks, of which {stray} are not labelled")
    print(pd.DataFrame({name: score(own) for name, own in pairs.items()}).T.round(2).to_string())
    print(f"{len(still & set(names))} of the {len(names)} clips have a still face")
    print(f"Events add {finding / tracking:.1%} to {tracking:.0f} s of tracking")


def render_flicks(path, breed, starts, seed):
    """Four seconds of a dog whose left ear swings for 0.6 s from each start; it also blinks."""
    times, portrait = np.arange(100) / 25, Portrait.averaged(breed)
    usual = Motion(hertz=2.5, blinks=(0.4 * seed + 0.2,), noise=2, seed=seed)
    motions = (replace(usual, left_ear=0.3 * any(s <= t < s + 0.6 for s in starts)) for t in times)
    frames = (
        next(render_frames(portrait, motion, [at], (256, 256)))
        for motion, at in zip(motions, times, strict=True)
    )
    write_video(path, zip(times, frames, strict=True), fps=25, quality=20)


def learning(folder):
    starts = {"beagle": (0.4, 2.4), "boston": (1.2, 3.0), "corgi": (0.8, 2.0)}
    media = {dog: Media(folder / f"{dog}.mp4", 4, 25) for dog in starts}
    for seed, (dog, own) in enumerate(starts.items()):
        render_flicks(media[dog].path, dog, own, seed)
    rows = [(dog, dog, at, at + 0.6) for dog, own in starts.items() for at in own]
    events = pd.DataFrame(rows, columns=["file", "subject", "start", "end"])
    events = events.assign(behavior="ear_flick", modifiers="", confidence=None)
    write_boris(events, folder / "lab.boris", media, {"ear_flick": ""})
    learned = mien.train.train_behaviours(folder / "lab.boris", folder / "flicks")
    print(learned.scores.round(2).to_string(index=False))
    render_flicks(folder / "new.mp4", "beagle", [1.6], 5)
    found = mien.find_events(mien.detect(folder / "new.mp4"), folder / "flicks")
    print(
        "Planted at 1.6-2.2 s in a new clip, and found at", found[["start", "end"]].values.tolist()
    )


def speed():
    def every(period, seconds):
        return [(start, start + seconds) for start in range(1, 3590, period)]

    script = {"eyes_shut": every(4, 0.2), "turn": every(11, 2), "away": every(17, 1)}
    tracks = acted_tracks(3600, 30, mouth_open=every(7, 3), tongue_on_lips=every(9, 0.3), **script)
    tracks["position"] += np.random.default_rng(0).normal(0, 0.5, tracks["position"].shape)
    started = time.process_time()
    events = mien.find_events(tracks, "all", unseen=True)
    print(f"An hour at 30 Hz: {len(events)} rows in {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--split", choices=["tune", "test"], default="test")
    parser.add_argument("--tracks", type=Path, help="keep the tracks here, and reuse them")
    parser.add_argument("--only", choices=["scores", "geometry", "learning", "speed"])
    arguments = parser.parse_args()
    use_one_thread()
    with tempfile.TemporaryDirectory() as scratch:
        split, folder = arguments.split, arguments.tracks or Path(scratch)
        parts = {
            "scores": lambda: scores(split, folder),
            "geometry": lambda: scores(split, folder, ["states", "view", "visibility"]),
            "learning": lambda: learning(Path(scratch)),
            "speed": speed,
        }
        for name in [arguments.only] if arguments.only else parts:
            print(f"\n{name}")
            parts[name]()
