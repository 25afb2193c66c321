"""A small synthetic study with a planted effect, from video to report."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mien.batch.inputs import Input
from mien.batch.results_folder import claimed
from mien.batch.runner import Batch
from mien.core.errors import UsageError
from mien.core.files import write_text
from mien.io.tables import write_csv
from mien.simulate.portraits import Motion, Portrait, render_clip
from mien.study.pipeline import Study, run_study
from mien.study.plan import AnalysisOptions

BREEDS, DOGS_PER_BREED = ("beagle", "corgi"), 4
EAR_SWING = {"rest": 0.05, "play": 0.10}  # IOD
BLINK_TIMES = (0.15, 0.5, 0.85, 1.2)
SECONDS, SIZE = 1.6, (320, 320)
NOTICE = (
    "Synthetic data. Each clip is an averaged dog face (from DogFLW, CC BY-NC 4.0), animated by "
    "mien and then tracked like any video. The planted effect: the ears swing twice as far in "
    "play as at rest. Each clip has one blink or two, whatever the condition, and camera noise "
    "varies by dog."
)
OUTCOMES = ("E_left_ear", "E")  # E_face leaves the ears out
PLANTED = "planted_ear_swing"
_MARKER = ".mien-demo"


def run_demo(out: str | Path = "mien-demo", *, batch: Batch | None = None) -> Study:
    """Render a small synthetic study with a planted effect, and run it, as `mien demo` does.

    Args:
        out: A new or empty folder, or an earlier demo's, for clips/, design.csv and results/.
        batch: Where the work runs, and who is told of its progress.

    Returns:
        The finished study.

    Examples:
        `run_demo("mien-demo").findings` takes half a minute. A folder of yours is left alone:

        >>> run_demo(Path(__file__).parent)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        mien.core.errors.UsageError: ...: is not empty; give --out a new folder
    """
    out, design = Path(out), _design()
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out}: is not empty; give --out a new folder")
    write_text(out / _MARKER, NOTICE + "\n")
    with claimed(out):
        if not (table := out / "design.csv").exists():  # the user may have tried changes in it
            write_csv(design, table)
        clips = [Input(out / "clips" / name, name) for name in design["file"]]
        absent = [clip for clip in clips if not clip.path.exists()]
        (batch or Batch()).run(partial(_render, design=design), absent)
        return run_study(
            out / "clips",
            out / "results",
            design=table,
            options=AnalysisOptions(outcomes=OUTCOMES),
            batch=batch,
            notice=NOTICE,
        )


def _design() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for breed in BREEDS:
        for number, liveliness in enumerate(np.linspace(0.8, 1.2, DOGS_PER_BREED), start=1):
            for condition, swing in EAR_SWING.items():
                subject, planted = f"{breed}{number}", swing * liveliness * rng.lognormal(0, 0.08)
                name, blinks = (
                    f"{condition}_{subject}.mp4",
                    1 + (number + (condition == "play")) % 2,
                )
                rows.append((name, subject, breed, condition, planted, blinks))
    columns = ["file", "subject", "group", "condition", PLANTED, "planted_blinks"]
    return pd.DataFrame(rows, columns=columns).round(4)


def _render(clip: Input, design: pd.DataFrame) -> None:
    seed = design["file"].tolist().index(clip.name)
    breed, swing, count = design.loc[seed, ["group", PLANTED, "planted_blinks"]]
    rng = np.random.default_rng(seed)
    blinks = tuple(rng.choice(BLINK_TIMES, count, replace=False))
    noise = np.random.default_rng(seed // len(EAR_SWING)).uniform(0, 6)  # one camera for each dog
    motion = Motion(swing, swing, blinks=blinks, noise=noise, seed=seed)
    render_clip(clip.path, Portrait.averaged(breed), motion, seconds=SECONDS, size=SIZE)
