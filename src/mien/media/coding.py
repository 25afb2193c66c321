"""How coarsely a video was coded, which decides what movement is left in its pixels."""

import struct
from contextlib import suppress
from itertools import islice

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer

FRAMES = 16  # averaged over, since each kind of frame has a quantiser of its own
_WITHOUT_PIXELS = {"skip_loop_filter": "all", "skip_idct": "all"}


def quantiser_of(container: InputContainer, stream: int) -> float:
    """The mean quantiser step of an H.264 stream's first frames, in grey levels of 0-255; or 0.

    The container must be a fresh one. A threaded decoder tells it before it is known.
    """
    video, parameters = container.streams[stream], []
    assert isinstance(video, av.VideoStream)
    video.codec_context.options = {"export_side_data": "venc_params", **_WITHOUT_PIXELS}
    video.codec_context.thread_count = 1
    with suppress(av.FFmpegError):  # damage is the reader's to report
        for frame in islice(container.decode(video), FRAMES):
            parameters.append(_mean_parameter(frame))
    known = [parameter for parameter in parameters if parameter is not None]
    return float(2 ** ((np.mean(known) - 4) / 6)) if known else 0.0


def _mean_parameter(frame: av.VideoFrame) -> float | None:
    """The mean QP of the frame's blocks, from FFmpeg's AVVideoEncParams."""
    # `frame.side_data` would make a cycle, and the frame would wait for the garbage collector.
    stored = SideDataContainer(frame).get("VIDEO_ENC_PARAMS")  # type: ignore[call-arg,call-overload]
    if stored is None:
        return None
    count, offset, size, _, base = struct.unpack_from("INNii", stored)
    changes = np.ndarray(count, np.int32, stored, offset + 16, (size,))  # type: ignore[arg-type]
    return float(base + changes.mean() - 6 * (frame.format.components[0].bits - 8))
