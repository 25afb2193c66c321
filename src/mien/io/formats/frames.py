"""Frame numbers of a file's rows, and the limits on what a file may hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.tracks import frame_rate

MAX_FRAMES, MAX_FRAME_NUMBER, MAX_VALUES = 20_000_000, 10**9, 10**9
FASTEST_RATE, SLOWEST_RATE = 500, 0.01  # beyond these, a file's own times are not believed
ASK_FOR_FPS = "give the video's frame rate with --fps (fps= in Python)"


def whole_frames(frames: NDArray[Any]) -> NDArray[np.int64]:
    """Frame numbers as integers, or an error that shows the first that is none."""
    if not len(frames):
        raise InputError("holds no frames")
    if np.isnan(frames).any():
        raise InputError("some of its rows have no frame number")
    faulty = ~((frames >= 0) & (frames == np.floor(frames)))
    if faulty.any():
        raise InputError(f"{frames[faulty][0]:g} is not a frame number")
    if frames.max() >= MAX_FRAME_NUMBER:
        raise InputError(f"frame {frames.max():g} is over the limit of {MAX_FRAME_NUMBER:,}")
    return frames.astype(np.int64)


def frame_grid(frames: NDArray[np.int64], stride: int) -> NDArray[np.int64]:
    """Every `stride`-th frame from the first to the last."""
    first, last = int(frames.min()), int(frames.max())
    limit = min(MAX_FRAMES, max(1_000_000, 1000 * len(frames)))
    if (last - first) // stride >= limit:
        span = f"its {len(frames):,} rows run from frame {first:,} to {last:,}"
        raise InputError(f"{span}, over the limit of {limit:,} frames")
    return np.arange(first, last + 1, stride)


def check_size(shape: Sequence[int]) -> None:
    """Refuse an array that no computer should be asked to hold."""
    if math.prod(shape) > MAX_VALUES:
        size = " x ".join(f"{length:,}" for length in shape)
        raise InputError(f"holds {size} values, over the limit of {MAX_VALUES:,}")


def check_rate(rate: float) -> None:
    """Refuse a rate, found in a file, that no ordinary camera has."""
    if not SLOWEST_RATE <= rate <= FASTEST_RATE:
        raise InputError(f"its times imply {rate:g} frames a second; {ASK_FOR_FPS}")


def check_one_recording(frames: NDArray[Any]) -> None:
    """Refuse frame numbers that start again, as they do where two files were pasted together."""
    starts = frames[np.r_[True, np.diff(frames) != 0]]
    if (np.diff(starts) < 0).any() and len(np.unique(starts)) < len(starts):
        back = np.flatnonzero(np.diff(frames) < 0)[0]
        step = f"from {frames[back]:g} to {frames[back + 1]:g}"
        raise InputError(f"its frames go back {step} and repeat; are two recordings joined?")


def frames_from_times(time: NDArray[np.floating]) -> NDArray[np.floating]:
    """Frame numbers for a file that has only times; a hole in them counts as missing frames."""
    if not np.isfinite(time).all():
        raise InputError("some of its times are missing")
    distinct, row = np.unique(time, return_inverse=True)
    steps = np.nan_to_num(np.diff(distinct) * frame_rate(distinct), nan=1)
    return np.r_[0, np.cumsum(np.where(steps > 2.5, steps.round(), 1))][row]


def codes_and_names(labels: Any) -> tuple[NDArray[np.intp], list[str]]:
    """Each label's number, and the labels in order of appearance."""
    codes, names = pd.factorize(np.asarray(labels))
    return codes, [str(name) for name in names]


def number_within(frame: NDArray[np.integer]) -> tuple[NDArray[np.intp], list[str]]:
    """For separate pictures: each face's place in its picture, and names for those places."""
    order = np.argsort(frame, kind="stable")
    slot = np.empty(len(frame), np.intp)
    slot[order] = np.arange(len(frame)) - np.searchsorted(frame[order], frame[order])
    return slot, [str(number + 1) for number in range(slot.max(initial=0) + 1)]
