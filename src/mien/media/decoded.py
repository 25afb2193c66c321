"""From a decoder's stored pixels to upright frames in true colours."""

import re
from functools import lru_cache

import av
import numpy as np

from mien.media.frames import Colour, Frame, Image, Matrix

_PLANAR_YUV = re.compile(r"yuv(j?)4\d\dp(?:(10|12)le)?")
_BT709, _UNSPECIFIED = 1, 2  # FFmpeg's AVColorSpace
# Red's and blue's shares of brightness in each of those spaces; any other is BT.601.
_SHARES = {_BT709: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_PQ = 16  # FFmpeg's AVColorTransferCharacteristic
_FULL_RANGE = 2


class PictureGeometry:
    """The upright picture, as the stream's first frame defines it."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float, transfer: int) -> None:
        self.is_pq = transfer == _PQ
        self.turn = _display_turn(first) @ np.diag([pixel_aspect, 1.0])
        self.width, self.height = map(round, np.abs(self.turn @ (first.width, first.height)))
        self._fit(first)

    def _fit(self, stored: av.VideoFrame) -> None:
        # A stream that changes size is fitted into the first picture, to keep one set of axes.
        self.stored_size, size = (stored.width, stored.height), np.array([self.width, self.height])
        linear = np.linalg.inv(self.turn) * (np.abs(self.turn @ self.stored_size) / size).max()
        shift = (np.subtract(self.stored_size, 1) - linear @ (size - 1)) / 2
        self.to_stored = np.r_[np.c_[linear, shift], [[0, 0, 1]]]

    def wrap(self, stored: av.VideoFrame, index: int, time: float, *, after_break: bool) -> Frame:
        """The frame, sharing the decoder's memory where its format allows."""
        if (stored.width, stored.height) != self.stored_size:
            self._fit(stored)
            after_break = True
        (planes, colour), mapping = _planes(stored, self.is_pq), self.to_stored
        if stored.interlaced_frame:
            # The two fields were taken at different moments; one alone is sharp.
            planes, mapping = tuple(plane[::2] for plane in planes), np.diag([1, 0.5, 1]) @ mapping
        return Frame(planes, self.width, self.height, index, time, mapping, colour, after_break)


def _display_turn(frame: av.VideoFrame) -> Matrix:
    """The quarter turn or mirroring from stored to displayed axes."""
    display = frame.side_data.get("DISPLAYMATRIX")  # type: ignore[call-overload]
    if display is None:
        return np.eye(2)
    turn = np.frombuffer(bytes(display), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    straight = np.eye(2) if abs(turn[0, 0]) >= abs(turn[0, 1]) else np.eye(2)[::-1]
    return straight * np.where(turn < 0, -1, 1)


def _planes(frame: av.VideoFrame, is_pq: bool) -> tuple[tuple[np.ndarray, ...], Colour | None]:
    planar = _PLANAR_YUV.fullmatch(frame.format.name)
    if not planar:
        return (frame.to_ndarray(format="rgb24"),), None
    bits = int(planar[2] or 8)
    dtype = np.dtype(np.uint8 if bits == 8 else "<u2")
    planes = tuple(
        np.ndarray((p.height, p.width), dtype, p, strides=(p.line_size, dtype.itemsize))  # type: ignore[call-overload,arg-type]
        for p in frame.planes
    )
    untagged_hd = frame.colorspace == _UNSPECIFIED and min(frame.width, frame.height) > 576
    space = _BT709 if untagged_hd else frame.colorspace
    full_range = bool(planar[1]) or frame.color_range == _FULL_RANGE
    return planes, _colour(space, full_range, bits, is_pq)


@lru_cache
def _colour(space: int, full_range: bool, bits: int, pq: bool) -> Colour:
    red, blue = _SHARES.get(space, (0.299, 0.114))
    luma, depth = np.array([red, 1 - red - blue, blue]), 2 ** (bits - 8)
    to_yuv = [luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)]
    spans, black = (255, 0) if full_range else ((219, 224, 224), 16)
    linear = 255 * np.linalg.inv(np.array(to_yuv)) / spans / depth
    matrix = np.c_[linear, -linear @ (black, 128, 128) * depth]
    # HLG, which phones record, is made to look right untouched; PQ is not.
    return Colour(matrix, 128 * depth, _pq_tone() if pq else None)


def _pq_tone() -> Image:
    """SMPTE ST 2084's code values as light, then squeezed into an ordinary screen's range."""
    power = np.linspace(0, 1, 256) ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    nits = 10000 * ratio ** (1 / 0.1593018)
    return (255 * (nits / (nits + 100)) ** (1 / 2.2)).round().astype(np.uint8)
