"""A clip's trace and landmarks, packed small for the report's player."""

import base64
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.measure.movement import Movement, mean_present

BUDGET = 7_500_000  # bytes for all of a report's clips, before base64
_MAX_POINTS = 100


@dataclass(frozen=True)
class Playback:
    """Arrays over frames. A point lies at `centre + offset * step`, and `box` is (x, y, step)."""

    names: list[str]  # of the traces
    time: NDArray[np.floating]
    traces: NDArray[np.floating]  # (frame, name), then confidence, then 1 outside the mask
    box: NDArray[np.floating]  # NaN where there is no face
    offsets: NDArray[np.int8]  # (frame, point, xy)
    stride: int = 1

    @property
    def size(self) -> int:
        """Bytes when packed."""
        floats = 4 * len(self.time) * (1 + self.traces.shape[1] + 3)
        return floats + int(np.isfinite(self.box[:, 0]).sum()) * self.offsets[:1].size

    def within(self, size: float) -> "Playback":
        """Thinned to about `size` bytes: every n-th face, and the traces' means between."""
        stride = min(math.ceil(self.size / size), len(self.time))
        if stride <= 1:
            return self
        padded = np.pad(
            self.traces, ((0, -len(self.time) % stride), (0, 0)), constant_values=np.nan
        )
        traces = mean_present(padded.reshape(-1, stride, padded.shape[1]), axis=1)
        time, box = self.time[::stride].copy(), self.box[::stride].copy()
        offsets = self.offsets[::stride].copy()
        return Playback(self.names, time, traces, box, offsets, self.stride * stride)

    def packed(self) -> dict[str, Any]:
        """What player.js reads: a row of floats a frame, and offsets for frames with a face."""
        rows = np.c_[self.time, self.box, self.traces].astype("<f4")
        return {
            "names": self.names,
            "stride": self.stride,
            "rows": base64.b64encode(rows.tobytes()).decode(),
            "offsets": base64.b64encode(
                self.offsets[np.isfinite(self.box[:, 0])].tobytes()
            ).decode(),
        }


def shown_points(scheme: Scheme) -> list[int]:
    """All points, or of a dense mesh an even selection of its outlines."""
    return sorted({point for line in shown_outlines(scheme) for point in line} | _loose(scheme))


def shown_outlines(scheme: Scheme) -> list[list[int]]:
    """The outlines, with fewer points along them where they have very many."""
    stride = math.ceil(len({point for line in scheme.outlines for point in line}) / _MAX_POINTS)
    return [[*line[:-1:stride], line[-1]] for line in scheme.outlines]


def _loose(scheme: Scheme) -> set[int]:
    count = len(scheme.points)
    dense = count > _MAX_POINTS
    return (
        set() if dense and scheme.outlines else set(range(0, count, math.ceil(count / _MAX_POINTS)))
    )


def movement_playback(movement: Movement, traces: dict[str, NDArray[np.floating]]) -> Playback:
    """The analysed frames' landmarks with the given traces over them, or else with E and D."""
    series = movement.series
    traces = traces or {name: _at_frames(movement, name) for name in ("E_face", "D_face")}
    points = series.points[:, shown_points(series.scheme)]
    low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    centre, step = (low + high) / 2, (high - low).max(1, keepdims=True) / 254 + 1e-9
    offsets = np.nan_to_num((points - centre[:, None]) / step[..., None], nan=-128).round()
    columns = np.c_[(*traces.values(), series.confidence, movement.usable)]
    return Playback(
        list(traces), series.time, columns, np.c_[centre, step], offsets.astype(np.int8)
    )


def _at_frames(movement: Movement, name: str) -> NDArray[np.floating]:
    """A step measure at each frame; steps are 0.04 s apart, and frames need not be."""
    time, usable = movement.series.time, movement.usable
    if not len(movement.time):
        return np.full(len(time), np.nan)
    ends_a_step = usable & np.r_[False, usable[:-1]]
    return np.where(ends_a_step, np.interp(time, movement.time, movement.steps[name]), np.nan)


def signal_playback(
    time: NDArray[np.floating],
    traces: dict[str, NDArray[np.floating]],
    confidence: NDArray[np.floating],
    usable: NDArray[np.bool_],
) -> Playback:
    """Traces alone, for a tool that gives no landmarks."""
    columns = np.c_[(*traces.values(), confidence, usable)]
    nowhere = np.full((len(time), 3), np.nan)
    return Playback(list(traces), time, columns, nowhere, np.zeros((len(time), 0, 2), np.int8))


def fair_size(playbacks: list[Playback]) -> float:
    """The size to which the largest must shrink for all to fit the budget."""
    sizes, left = sorted(playback.size for playback in playbacks), float(BUDGET)
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > left:
            return left / (len(sizes) - done)
        left -= size
    return BUDGET
