"""E on filmed heads whose movement is known: frozen, and with one part moving, in every scene.

Usage: python benchmarks/steadiness.py {train,test} FOLDER [photos] [labrador]
FOLDER keeps clips and tracks between runs; delete its .nc files after a change to tracking.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from steadiness_clips import tracked
from steadiness_heads import DOG, PLANTED, Labrador, backdrops, photo_heads, real_path

import mien
from mien.simulate.scenes import SCENES, Scene, film, turning

HEADS = 6
REGIONS = list(DOG.regions)[1:]
PROFILE = Scene(lambda time: turning(time)._replace(yaw=55 + turning(time).yaw))


def scored(head, scene, backdrop, kind, clip):
    """A row of the results: the clip's E, and for planted movement how it compares."""
    part, amounts, moved = PLANTED[kind]
    if not clip.with_suffix(".npy").exists():
        np.save(clip.with_suffix(".npy"), film(clip, head, scene(), backdrop, amounts, part))
    steps = np.load(clip.with_suffix(".npy"))
    row = mien.dynamics(tracked(clip, clip.parent)).iloc[0]
    true = pd.Series({name: np.nanmean(steps[:, DOG.regions[name]]) for name in REGIONS})
    read = pd.Series({name: row[f"E_{name}"] for name in REGIONS}, dtype=float)
    gain = (read[moved] / true[moved]).mean()
    return {
        **row,
        "kind": kind,
        "gain": gain,
        "read": read[moved].mean(),
        **(read - true).drop(moved),
    }


def photo_rows(split, folder):
    """Every head frozen in every scene. Each movement is made by an upright and a hanging ear's
    head, in turn; by all heads where the head is still or turning."""
    behind, kinds = backdrops(split), list(PLANTED)[1:]
    for number, head in enumerate(photo_heads(split, HEADS)):
        scenes = {name: lambda scene=scene: scene for name, scene in SCENES.items()}
        scenes["real_path"] = lambda number=number: real_path(number)
        for order, (name, scene) in enumerate(scenes.items()):
            some = kinds if name in ("still", "turning") else kinds[(number + order) % 3 :: 3]
            for kind in ("frozen", *some):
                row = scored(
                    head, scene, behind[number], kind, folder / f"{name}-{kind}-{number}.mp4"
                )
                yield row | {"scene": name, "head": number, "upright": head.upright_ears}


def labrador_rows(split, folder):
    for name, scene in {"turning": SCENES["turning"], "profile": PROFILE}.items():
        for kind in ("frozen", "ear", "mouth"):
            clip = folder / f"labrador-{name}-{kind}.mp4"
            row = scored(Labrador(), lambda scene=scene: scene, backdrops(split)[0], kind, clip)
            yield row | {"scene": name, "head": 0, "upright": False}


def report(table):
    frozen, planted = (table[(table["kind"] == "frozen") == flag] for flag in (True, False))
    frozen = frozen.assign(E_ears=frozen[["E_left_ear", "E_right_ear"]].mean(axis=1))
    wanted = {"E_face": ["median", "max"], "coverage_face": ["median", "min"]}
    wanted |= dict.fromkeys(("noise_floor", "E_ears", "D_face"), "median")
    print(frozen.groupby("scene", sort=False).agg(wanted).round(2).to_string())
    rest = frozen.set_index(["scene", "head"]).loc[
        list(zip(planted["scene"], planted["head"], strict=True))
    ]
    planted = planted.assign(
        leak=(planted[REGIONS] - rest[REGIONS].to_numpy()).max(axis=1),
        over_frozen=planted["read"] - rest["E_left_ear"].to_numpy(),
    )
    by_scene = planted.groupby("scene", sort=False)
    gains = planted.pivot_table("gain", "scene", "kind", "median", sort=False)
    print(gains.join(by_scene["leak"].agg(["median", "max"])).round(2).to_string())
    print(planted.groupby("kind")["gain"].describe().round(2).to_string())
    given = planted.dropna(subset="gain")
    near = given["gain"].between(0.85, 1.15).groupby(given["kind"])
    print("within 15%:", near.agg(lambda flags: f"{flags.sum()} of {len(flags)}").to_dict())
    print(
        "ears:",
        planted.query("kind == 'ear'").groupby("upright")["gain"].median().round(2).to_dict(),
    )
    twitches = planted.query("kind == 'twitch'")["over_frozen"]
    print(f"twitch reads 0.05 over frozen in {(twitches > 0.05).sum()} of {twitches.count()}")
    print("withheld:", planted[planted["gain"].isna()].groupby("scene")["kind"].agg(list).to_dict())


if __name__ == "__main__":
    split, folder, *parts = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, rows in {"photos": photo_rows, "labrador": labrador_rows}.items():
        if name in parts or not parts:
            print(f"== {name}")
            table = pd.DataFrame(rows(split, Path(folder)))
            table.to_csv(Path(folder, f"{name}.csv"))
            report(table)
