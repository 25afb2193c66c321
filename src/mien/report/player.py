"""The clip player: traces and landmarks packed small for clips.js, and its markup."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.measure.series import MIN_CONFIDENCE, FaceSeries, mean_present
from mien.report import Markup, asset, data_block

BUDGET = 7_500_000  # bytes for all of a report's clips, before base64
_MAX_POINTS = 100
# What the reasons for an unmeasured frame mean, for those that do not say so themselves.
MEANINGS = {
    "doubtful face": "the model is unsure of the face, and sees no head in profile either",
    "beside a gap": "a track begins or ends here, and movement takes two good frames",
    "outside the picture": "too many of its points are at the picture's edge or beyond",
    "hidden": "too many of its points are covered or turned away, or were left out in review",
    "doubtful points": "the model is unsure where its points are",
    "not confirmed by the pixels": "the fur or skin was not found again from the frame before, "
    "as in blur",
    "too noisy": "the picture is too grainy or too plain to show small movements",
    "head turning too fast": "the face's own movement cannot be told from such a turn",
    "flung by the head": "the ears swing by themselves when the head turns or jolts",
    "rigid points disagree": "points that are fixed to the skull seem to move, as under a hand",
    "too dark or compressed": "the video's compression has erased small movements of fur this "
    "faint; use the camera's own file, or more light",
}


@dataclass(frozen=True)
class Mask:
    """Why frames were not measured. The traces are of the first of `parts`."""

    codes: NDArray[np.integer]  # (frame, part): an index into `phrases`, and 0 if measured
    parts: Sequence[str]
    phrases: Sequence[str]


@dataclass(frozen=True)
class Playback:
    """Arrays over frames. A point lies at `centre + offset * step`, and `box` is (x, y, step)."""

    names: list[str]  # of the traces
    time: NDArray[np.floating]
    traces: NDArray[np.floating]  # (frame, name), then confidence
    mask: Mask
    box: NDArray[np.floating]  # NaN where there is no face
    offsets: NDArray[np.int8]  # (frame, point, xy)
    stride: int = 1

    @property
    def size(self) -> int:
        """Bytes when packed."""
        rows = 4 * len(self.time) * (1 + self.traces.shape[1] + 3) + self.mask.codes.size
        return rows + int(np.isfinite(self.box[:, 0]).sum()) * self.offsets[:1].size

    def within(self, size: float) -> "Playback":
        """Thinned to about `size` bytes: every n-th face, and the traces' means between."""
        stride = min(math.ceil(self.size / size), len(self.time))
        if stride <= 1:
            return self
        spare = (0, -len(self.time) % stride), (0, 0)
        padded = np.pad(self.traces, spare, constant_values=np.nan)
        traces = mean_present(padded.reshape(-1, stride, padded.shape[1]), axis=1)
        time, box = self.time[::stride].copy(), self.box[::stride].copy()
        offsets = self.offsets[::stride].copy()
        mask = replace(self.mask, codes=self.mask.codes[::stride].copy())
        return Playback(self.names, time, traces, mask, box, offsets, self.stride * stride)

    def packed(self) -> dict[str, Any]:
        """What clips.js reads: floats and codes for each frame, and offsets for each face."""
        arrays = {
            "rows": np.c_[self.time, self.box, self.traces].astype("<f4"),
            "codes": self.mask.codes.astype(np.int8),
            "offsets": self.offsets[np.isfinite(self.box[:, 0])],
        }
        texts = {name: base64.b64encode(a.tobytes()).decode() for name, a in arrays.items()}
        phrases = {int(code): self.mask.phrases[code] for code in np.unique(self.mask.codes)}
        words = {"names": self.names, "parts": self.mask.parts, "phrases": phrases}
        return {"stride": self.stride, **words, **texts}


@dataclass(frozen=True)
class Footage:
    """What the report shows of a clip."""

    playback: Playback
    thumbnail: bytes  # of a face to pick from, or empty
    scheme: Scheme | None
    shape: NDArray[np.floating] | None  # (point, xy) of a typical face, for diagrams
    size: tuple[int, int]  # of the picture; zeros if unknown
    preview: str  # relative to the report, or ""
    ahead: float  # seconds by which the clip's times exceed the preview's


def playback_of(
    time: NDArray[np.floating],
    traces: dict[str, NDArray[np.floating]],
    confidence: NDArray[np.floating],
    mask: Mask,
    face: FaceSeries | None,
) -> Playback:
    """Traces over the frames, with the face's landmarks if the tool gives any."""
    points = face.points[:, _shown(face.scheme)[0]] if face else np.empty((len(time), 0, 2))
    low, high = (edge.reduce(points, axis=1, initial=np.nan) for edge in (np.fmin, np.fmax))
    centre, step = (low + high) / 2, (high - low).max(1, keepdims=True) / 254 + 1e-9
    offsets = np.nan_to_num((points - centre[:, None]) / step[..., None], nan=-128).round()
    columns = np.c_[(*traces.values(), confidence)]
    box = np.c_[centre, step]
    return Playback(list(traces), time, columns, mask, box, offsets.astype(np.int8))


def player(clips: list[tuple[Footage, dict[str, Any]]]) -> Markup:
    """A list of the clips, each given with the facts that clips.js shows, and one player."""
    size, packed = _fair_size([footage.playback for footage, _ in clips]), []
    schemes = {own.scheme and own.scheme.text: own.scheme for own, _ in clips}
    for own, facts in clips:
        scheme = list(schemes).index(own.scheme and own.scheme.text)
        picture = {"preview": own.preview, "ahead": own.ahead, "size": own.size, "scheme": scheme}
        packed.append(facts | picture | own.playback.within(size).packed())
    drawings = list(map(drawing_of, schemes.values()))
    data = {"clips": packed, "schemes": drawings, "threshold": MIN_CONFIDENCE, "meanings": MEANINGS}
    return Markup(asset("player.html")) + data_block("player-data", data)


def _shown(scheme: Scheme) -> tuple[list[int], list[list[int]]]:
    """The points and outlines to show: all, or of a dense mesh an even selection."""
    count, outlined = len(scheme.points), {point for line in scheme.outlines for point in line}
    stride = math.ceil(len(outlined) / _MAX_POINTS)
    outlines = [[*line[:-1:stride], line[-1]] for line in scheme.outlines]
    dense = count > _MAX_POINTS and outlines
    loose = () if dense else range(0, count, math.ceil(count / _MAX_POINTS))
    return sorted(set(loose).union(*outlines)), outlines


def drawing_of(scheme: Scheme | None, *, every_point: bool = False) -> dict[str, Any]:
    """Each shown point's region, and the lines that join them."""
    if scheme is None:
        return {"regions": [], "outlines": []}
    whole = list(range(len(scheme.points))), scheme.outlines
    points, outlines = whole if every_point else _shown(scheme)
    region = {point: n for n, members in enumerate(scheme.regions.values()) for point in members}
    lines = [[points.index(point) for point in line] for line in outlines]
    return {"regions": [region[point] for point in points], "outlines": lines}


def _fair_size(playbacks: list[Playback]) -> float:
    """The size to which the largest must shrink for all to fit the budget."""
    sizes, left = sorted(playback.size for playback in playbacks), float(BUDGET)
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > left:
            return left / (len(sizes) - done)
        left -= size
    return BUDGET
