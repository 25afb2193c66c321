"""Behaviours from `mien train-units`: classifiers on how the tracked signals run over time.

Their scores are the signals "learned.NAME" of the definitions beside which their arrays lie.
"""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from mien.behaviour.sources import Array, Sources, usual
from mien.core.classifiers import Arrays, unit_scores
from mien.core.errors import InputError

FAMILY = "learned"
WINDOWS = (0.12, 0.4, 1.2)  # seconds, centred on each frame
FEATURES_A_SIGNAL = 2 + 2 * len(WINDOWS)
_CHUNK = 8192  # frames
_SAME_RATE = 1.6


def signals_of(sources: Sources, names: Sequence[str], individual: int) -> NDArray[np.float32]:
    """(time, signal) values, NaN where the face is not in view."""
    values = np.stack([sources[name][:, individual] for name in names], axis=1, dtype=np.float32)
    values[~sources.in_view()[:, individual]] = np.nan
    return values


def features_of(values: Array, rate: float) -> NDArray[np.float32]:
    """(time, feature): each signal's level, its change from the usual, and how it varies nearby."""
    return np.concatenate(list(_features(values, rate)), axis=1, dtype=np.float32)


def _features(values: Array, rate: float) -> Iterator[Array]:
    change, present = values - usual(values, rate), np.isfinite(values)
    yield from (values, change)
    change = np.nan_to_num(change)
    for seconds in WINDOWS:
        frames = max(3, round(seconds * rate) | 1)
        share, first, second = (
            uniform_filter1d(own, frames, axis=0, mode="constant")
            for own in (present.astype(float), change, change**2)
        )
        share[share < 0.5 / frames] = np.nan
        yield first / share
        yield np.sqrt((second / share - (first / share) ** 2).clip(0))


def classify(arrays: Arrays, features: NDArray[np.float32]) -> Array:
    """(time, behaviour) scores of 0-1."""
    chunks = np.array_split(features, len(features) // _CHUNK + 1)
    return np.concatenate([unit_scores(arrays, standardised(arrays, own)) for own in chunks])


def standardised(arrays: Arrays, features: NDArray[np.float32]) -> Array:
    """Features as the classifiers take them; what is missing is taken to be average."""
    return np.nan_to_num((features - arrays["mean"]) / arrays["scale"])


@dataclass(frozen=True, eq=False)
class LearnedScores:
    """The classifiers of `behaviours`, on `signals` of tracks in one `scheme`."""

    behaviours: list[str]
    signals: list[str]
    scheme: str
    arrays: Arrays

    def lacks(self, sources: Sources) -> list[str]:
        """What the tracks would need for it to apply."""
        if self.scheme != (sources.scheme.name if sources.scheme else ""):
            return [f'the "{self.scheme}" landmarks that it was learned on']
        if abs(np.log(sources.rate / self.arrays["rate"])) > np.log(_SAME_RATE):
            return [f"about {self.arrays['rate']:.0f} frames a second, as it was learned on"]
        return [name for name in self.signals if name not in sources]

    def __call__(self, sources: Sources) -> dict[str, Array]:
        individuals = range(sources.tracks.sizes["individual"])
        signals = (signals_of(sources, self.signals, i) for i in individuals)
        scores = [classify(self.arrays, features_of(values, sources.rate)) for values in signals]
        own = np.stack(scores, axis=-1).swapaxes(0, 1)
        return {f"{FAMILY}.{name}": own[i] for i, name in enumerate(self.behaviours)}


def read_learned(definitions: Path) -> LearnedScores | None:
    """The classifiers that lie beside a file of definitions, if any."""
    if not (path := definitions.with_suffix(".npz")).exists():
        return None
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        names, signals, scheme = (arrays.pop(k).tolist() for k in ("names", "signals", "scheme"))
        trial = classify(arrays, np.zeros((1, FEATURES_A_SIGNAL * len(signals)), np.float32))
        if trial.shape[1] != len(names) or not arrays["rate"] > 0:
            raise ValueError
    except (ValueError, LookupError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is damaged, or not from mien train-units") from error
    return LearnedScores(names, signals, scheme, arrays)
