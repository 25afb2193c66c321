"""E on real clips: against the labelled seconds, and after the same footage is spoilt.

Usage: python benchmarks/steadiness_clips.py {tune,test} FOLDER [seconds]
FOLDER keeps clips and tracks between runs; empty it after a change to tracking. Needs ffmpeg.
labels/seconds.csv is model-labelled, from contact sheets and before any E was seen.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA
from sklearn.metrics import roc_auc_score

import mien

LEAST_STEPS = 10  # in a second, for it to have a value
SPOILT_CLIPS, SPOILT_SECONDS = 8, 5
FOOTAGE = {
    "original": "-crf 12",
    "CRF 18": "-crf 18",
    "CRF 28": "-crf 28",
    "CRF 35": "-crf 35",
    "all keyframes": "-crf 18 -g 1",
    "half size": "-crf 15 -vf scale=trunc(iw/4)*2:trunc(ih/4)*2",
    "dim light": "-crf 15 -vf lutyuv=y=16+(val-16)*0.3:u=128+(val-128)*0.3:v=128+(val-128)*0.3",
    "10% flicker": "-crf 15 -vf eq=eval=frame:contrast=1+0.1*sin(58*t):brightness=0.044*sin(58*t)",
    "letterboxed": "-crf 15 -vf pad=iw:ih+2*trunc(ih/4):0:(oh-ih)/2",
    "20 s of absence": "-crf 12 -vf tpad=stop_duration=20",
}


def tracked(video, folder):
    stored = folder / f"{video.stem}.nc"
    if not stored.exists():
        mien.write(mien.detect(video, max_faces=1), stored)
    return mien.read(stored)


def auc(seconds, measure):
    seconds = seconds.dropna(subset=measure)
    moving = seconds["face"] == "moving"
    area = roc_auc_score(moving, seconds[measure]) if moving.nunique() == 2 else np.nan
    return f"{area:.2f} ({moving.sum()} moving, {(~moving).sum()} still)"


def score_seconds(labels, folder):
    tracks = [tracked(DATA / "dog_clips" / name, folder) for name in labels["file"].unique()]
    frames = pd.concat(map(mien.frame_dynamics, tracks)).assign(second=lambda t: t["time"] // 1)
    face = frames.query("region == 'face'")
    by_second = face.groupby(["file", "second"])[["D", "E"]]
    values = by_second.mean().where(by_second.count() >= LEAST_STEPS)
    seconds = labels.join(values, on=["file", "second"]).query("face != 'unsure'")
    still = seconds.query("face == 'still'")
    print("still seconds:", still[["D", "E"]].agg(["count", "median", "max"]).round(2).to_dict())
    print("still seconds, by clip:", still.groupby("file")["E"].mean().round(2).to_dict())
    print("moving seconds:", seconds.query("face == 'moving'")["E"].describe().round(2).to_dict())
    for name, part in (("all", seconds), ("head moving", seconds.query("head == 'moving'"))):
        print(f"AUC, {name}: E {auc(part, 'E')}; D {auc(part, 'D')}")
    print(
        "measured:",
        frames.groupby("region")["E"].agg(lambda e: round(e.notna().mean(), 2)).to_dict(),
    )
    print("why not:", face["reason"].value_counts(normalize=True).round(3).to_dict())
    clips = face.groupby("file")[["D", "E", "head_speed"]].mean()
    print("Spearman with head speed:", clips.corr("spearman")["head_speed"].round(2).to_dict())
    return face.groupby("file")["E"].agg(lambda e: e.iloc[: 25 * SPOILT_SECONDS].notna().mean())


def spoilt(name, kind, folder):
    clip = folder / f"{Path(name).stem}-{list(FOOTAGE).index(kind)}.mp4"
    if not clip.exists():
        source = ["-t", str(SPOILT_SECONDS), "-i", DATA / "dog_clips" / name]
        encoding = ["-an", "-threads", "1", "-preset", "veryfast", *FOOTAGE[kind].split()]
        subprocess.run(["ffmpeg", "-v", "error", *source, *encoding, clip], check=True)
    return mien.dynamics(tracked(clip, folder)).iloc[0]["E_face"]


def score_footage(names, folder):
    table = pd.DataFrame(
        {kind: {name: spoilt(name, kind, folder) for name in names} for kind in FOOTAGE}
    )
    print(table.round(2).to_string())
    original = table.pop("original")
    change = table.sub(original, axis=0)
    share = change.div(original, axis=0)
    summary = {
        "median change": change.median(),
        "median share": share.median(),
        "worst change": change.abs().max(),
        "within 10% or 0.05": ((change.abs() < 0.05) | (share.abs() < 0.1)).sum(),
        "withheld": change.isna().sum(),
    }
    print(pd.DataFrame(summary).round(3).to_string())


if __name__ == "__main__":
    split, folder, *parts = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    labels = pd.read_csv(Path(__file__).with_name("labels") / "seconds.csv").query(
        "split == @split"
    )
    coverage = score_seconds(labels, Path(folder))
    if parts != ["seconds"]:
        measured = coverage.index[coverage > 0.7]
        evenly = np.linspace(0, len(measured) - 1, SPOILT_CLIPS).round().astype(int)
        score_footage(measured[evenly], Path(folder))
