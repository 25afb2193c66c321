"""How coarsely a video was coded, which decides what movement is left in its pixels."""

import struct

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

DECODER_OPTIONS = {"export_side_data": "venc_params"}
FRAMES = 12  # averaged over, since each kind of frame has a quantiser of its own
_H264 = 1  # FFmpeg's AVVideoEncParamsType


class Coarseness:
    """Call it with each decoded frame for the recent quantiser step, in grey levels of 0-255.

    Only H.264's decoder tells it; for other videos it stays 0.
    """

    def __init__(self) -> None:
        self._count, self._mean = 0, 0.0

    def __call__(self, frame: av.VideoFrame) -> float:
        if (parameter := _mean_parameter(frame)) is not None:
            self._count = min(self._count + 1, FRAMES)
            self._mean += (parameter - self._mean) / self._count
        return 2 ** ((self._mean - 4) / 6) if self._count else 0.0


def _mean_parameter(frame: av.VideoFrame) -> float | None:
    """The mean QP of the frame's blocks, from FFmpeg's AVVideoEncParams."""
    # `frame.side_data` would make a cycle, and the frame would wait for the garbage collector.
    stored = SideDataContainer(frame).get("VIDEO_ENC_PARAMS")  # type: ignore[call-arg,call-overload]
    if stored is None:
        return None
    count, offset, size, kind, base = struct.unpack_from("INNii", stored)
    if kind != _H264 or not count:
        return None
    changes = np.ndarray(count, np.int32, stored, offset + 16, (size,))  # type: ignore[arg-type]
    return float(base + changes.mean() - 6 * (frame.format.components[0].bits - 8))
