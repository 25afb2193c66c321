"""Read a video in one forward pass, with real presentation times; and write H.264."""

import queue
import re
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Self

import av
import numpy as np

from mien.core.errors import InputError
from mien.core.files import atomic_path, check_file, is_image
from mien.core.tracks import stride_for
from mien.media.frames import Colour, Frame, Image, Matrix
from mien.media.images import check_pixels, read_image

_PLANAR_YUV = re.compile(r"yuv(j?)4\d\dp(?:(10|12)le)?")
_BT709, _BT2020, _UNSPECIFIED = (1,), (9, 10), 2  # FFmpeg's AVColorSpace
_PQ = 16  # FFmpeg's AVColorTransferCharacteristic
_FULL_RANGE = 2


class PictureGeometry:
    """The upright picture, as the stream's first frame defines it."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        self.turn = _display_turn(first) @ np.diag([pixel_aspect, 1.0])
        self.width, self.height = (
            round(n) for n in np.abs(self.turn @ (first.width, first.height))
        )
        self.stored_size = (first.width, first.height)
        self.to_stored = self._mapping()

    def _mapping(self) -> Matrix:
        # A stream that changes size is fitted into the first picture, to keep one set of axes.
        fit = (np.abs(self.turn @ self.stored_size) / (self.width, self.height)).max()
        mapping = np.eye(3)
        mapping[:2, :2] = np.linalg.inv(self.turn) * fit
        upright_centre = (np.array([self.width, self.height]) - 1) / 2
        mapping[:2, 2] = (np.array(self.stored_size) - 1) / 2 - mapping[:2, :2] @ upright_centre
        return mapping

    def wrap(self, stored: av.VideoFrame, index: int, time: float, *, after_break: bool) -> Frame:
        """The frame, sharing the decoder's memory where its format allows."""
        if (stored.width, stored.height) != self.stored_size:
            self.stored_size, after_break = (stored.width, stored.height), True
            self.to_stored = self._mapping()
        planes, colour = _planes(stored)
        mapping = self.to_stored
        if stored.interlaced_frame:
            # The two fields were taken at different moments; one alone is sharp.
            planes = tuple(plane[::2] for plane in planes)
            mapping = np.diag([1, 0.5, 1]) @ mapping
        return Frame(planes, self.width, self.height, index, time, mapping, colour, after_break)


def _display_turn(frame: av.VideoFrame) -> Matrix:
    """The quarter turn or mirroring from stored to displayed axes."""
    display = frame.side_data.get("DISPLAYMATRIX")  # type: ignore[call-overload]
    if display is None:
        return np.eye(2)
    turn = np.frombuffer(bytes(display), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    straight = np.eye(2) if abs(turn[0, 0]) >= abs(turn[0, 1]) else np.eye(2)[::-1]
    return straight * np.where(turn < 0, -1, 1)


def _planes(frame: av.VideoFrame) -> tuple[tuple[np.ndarray, ...], Colour | None]:
    planar = _PLANAR_YUV.fullmatch(frame.format.name)
    if not planar:
        return (frame.to_ndarray(format="rgb24"),), None
    bits = int(planar[2] or 8)
    dtype = np.dtype(np.uint8 if bits == 8 else "<u2")
    planes = tuple(
        np.ndarray((p.height, p.width), dtype, p, strides=(p.line_size, dtype.itemsize))  # type: ignore[call-overload,arg-type]
        for p in frame.planes
    )
    space = frame.colorspace
    if space == _UNSPECIFIED and min(frame.width, frame.height) > 576:
        space = _BT709[0]
    full_range = bool(planar[1]) or frame.color_range == _FULL_RANGE
    return planes, _colour(space, full_range, bits, frame.color_trc == _PQ)


@lru_cache
def _colour(space: int, full_range: bool, bits: int, pq: bool) -> Colour:
    red, blue = (
        (0.2126, 0.0722)
        if space in _BT709
        else (0.2627, 0.0593)
        if space in _BT2020
        else (0.299, 0.114)
    )
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = [luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)]
    depth = 2 ** (bits - 8)
    spans, zeros = (
        ((255, 255, 255), (0, 128, 128)) if full_range else ((219, 224, 224), (16, 128, 128))
    )
    linear = 255 * np.linalg.inv(np.array(to_yuv)) / spans / depth
    # HLG, which phones record, is made to look right untouched; PQ is not.
    return Colour(np.c_[linear, -linear @ zeros * depth], 128 * depth, _pq_tone() if pq else None)


def _pq_tone() -> Image:
    power = np.linspace(0, 1, 256) ** (1 / 78.84375)
    nits = 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (
        1 / 0.1593018
    )
    return (255 * (nits / (nits + 100)) ** (1 / 2.2)).round().astype(np.uint8)


# Playlists and the like are left out: they would open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,gif,mxf,dv,yuv4mpegpipe"
READ_AHEAD_PIXELS = 6_000_000


def read_frames(
    path: Path,
    *,
    rate: float | None = None,
    indices: Iterable[int] | None = None,
    threads: int = 0,
    on_progress: Callable[[float], None] = lambda share: None,
    on_missing: Callable[[int], None] = lambda count: None,
) -> Generator[Frame, None, None]:
    """The frames of a video, or the one frame of a picture, in one forward pass.

    Args:
        path: A video or a picture.
        rate: About this many frames a second, never fewer. None gives every frame.
        indices: Exactly these source frames instead, such as a track's `frame` values: each once,
            in rising order. One that the file lacks is an error.
        threads: The decoder's threads; 0 is all cores.
        on_progress: Called now and then with the share done, 0 to 1.
        on_missing: Called at a video's end with the number of frames lost to damage.

    Yields:
        Frames. One that could not be decoded has no planes.
    """
    left = None if indices is None else set(map(int, indices))
    if is_image(path):
        if left is None or left == {0}:
            yield Frame.from_rgb(read_image(path))
            return
    elif left is None or left:
        with Video(path, rate=rate, indices=left and frozenset(left), threads=threads) as video:
            length = max(left) / video.fps if left else video.duration
            for number, frame in enumerate(video):
                if number % 25 == 0:
                    on_progress(min(1.0, frame.time / length) if length else 0.0)
                yield frame
                if left:
                    left.remove(frame.index)
                    if not left:
                        return
        on_missing(video.missing_frames)
    if left:
        raise InputError(f"{path}: has no frame {max(left)}; is it the file that was tracked?")


class Video:
    """A video's frames at about `rate` a second (every frame if None), never fewer.

    After iterating, `missing_frames` counts those that the file should have had and lacked.
    """

    def __init__(
        self,
        path: Path,
        *,
        rate: float | None = None,
        indices: Collection[int] | None = None,
        threads: int = 0,
    ) -> None:
        check_file(path)
        self._indices = indices
        self.path, self.rate, self.missing_frames = path, rate, 0
        try:
            self._container = av.open(
                f"file:{path.resolve()}",
                container_options={"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"},
                metadata_errors="ignore",
            )
        except av.FFmpegError as error:
            raise InputError(f"{path}: not a video, or cut off before its index") from error
        try:
            self._open_stream(threads)
        except InputError:
            self._container.close()
            raise
        self._frames = _read_ahead(self._analysed_frames(), self._depth)

    def _open_stream(self, threads: int) -> None:
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{self.path}: holds no video that can be decoded")
        check_pixels(self.path, stream.width, stream.height)
        stream.thread_type, stream.codec_context.thread_count = "AUTO", threads
        self._stream, self._is_avi = stream, self._container.format.name == "avi"
        self._depth = min(16, max(2, READ_AHEAD_PIXELS // max(1, stream.width * stream.height)))
        self.fps = float(stream.average_rate or stream.guessed_rate or 25)
        self._tick = float(stream.time_base or 0)
        self.duration = (stream.duration or 0) * self._tick or _tagged_duration(stream)
        # In H.264 at a constant rate, unwanted frames that no other refers to need no decoding.
        steady = (
            stream.frames
            and abs(float(stream.base_rate or 0) * self.duration - stream.frames) < 0.4
        )
        self._stride = stride_for(self.fps, self.rate) if self.rate else 1
        can_skip = steady and stream.codec_context.name == "h264" and not self._is_avi
        self._skipping = can_skip and (self._stride > 1 or self._indices is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.close()
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def _wanted(self, index: int, *, due: bool) -> bool:
        return due if self._indices is None else index in self._indices

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """Stored frames in presentation order, and None wherever decoding failed."""
        try:
            for packet in self._container.demux(self._stream):
                if self._skipping:
                    since_start = ((packet.pts or 0) - (self._stream.start_time or 0)) * self._tick
                    index = round(since_start * self.fps)
                    wanted = self._wanted(index, due=index % self._stride == 0)
                    self._stream.codec_context.skip_frame = "DEFAULT" if wanted else "NONREF"
                try:
                    for frame in packet.decode():
                        yield None if frame.is_corrupt else frame  # type: ignore[misc]
                except av.FFmpegError:
                    yield None
        except av.FFmpegError:
            yield None

    def _analysed_frames(self) -> Iterator[Frame]:
        clock, geometry = _Clock(1 / self.fps, self.rate), None
        damaged = broken = False
        for stored in self._decoded():
            if stored is None:
                damaged = True
                continue
            if geometry is None:
                geometry = PictureGeometry(stored, float(self._stream.sample_aspect_ratio or 1))
            # AVI has no presentation times; its frames come out evenly, in decoding time.
            stamp = stored.dts if self._is_avi else stored.pts
            time, jumped = clock.place(None if stamp is None else stamp * self._tick)
            absent = clock.times_before(time) if damaged or self._skipping else []
            for unseen in absent:
                self.missing_frames += damaged
                due = clock.advance(unseen)
                if self._wanted(clock.index, due=due):
                    yield Frame((), geometry.width, geometry.height, clock.index, unseen)
            # A threaded decoder reports damage a few frames before the hole shows.
            damaged, broken = damaged and not absent, broken or jumped
            due = clock.advance(time)
            if self._wanted(clock.index, due=due):
                yield geometry.wrap(stored, clock.index, time, after_break=broken)
                broken = False
        if geometry is None:
            raise InputError(f"{self.path}: no frame could be decoded")
        short = round((self.duration - clock.time) / clock.interval) - 1
        self.missing_frames += short if short > (0 if damaged else 0.25 * self.fps + 2) else 0


def _tagged_duration(stream: av.VideoStream) -> float:
    """Matroska's length of this one stream, or 0. The file's own may be that of longer sound."""
    tag = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    start = float((stream.start_time or 0) * (stream.time_base or 0))
    return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - start if tag else 0.0


class _Clock:
    """Times from the first frame, source indices, and which frames to analyse."""

    def __init__(self, interval: float, rate: float | None) -> None:
        self.interval, self.step = interval, 1 / rate if rate else 0.0
        self.index, self.time = -1, -interval
        self._origin: float | None = None
        self._nominal, self._waited = interval, float("inf")

    def place(self, stamp: float | None) -> tuple[float, bool]:
        """A timestamp's time, and whether the stream's clock jumped back (joined recordings)."""
        expected = self.time + self.interval
        if stamp is None:
            return expected, False
        if self._origin is None:
            self._origin = stamp - expected
        time = round(stamp - self._origin, 9)
        if time > self.time:
            return time, False
        if time < self.time - 0.5:
            self._origin = stamp - expected
            return expected, True
        return self.time + self.interval / 4, False

    def times_before(self, time: float) -> list[float]:
        """When the frames between the last one and `time` would have been shown."""
        count = round((time - self.time) / self.interval) if self.index >= 0 else 0
        return [self.time + (time - self.time) * k / count for k in range(1, count)]

    def advance(self, time: float) -> bool:
        """Count a frame; true if waiting for the next would overshoot the step."""
        gap = time - self.time
        if abs(gap - self._nominal) <= 1e-3:  # some containers round to milliseconds
            gap = self._nominal
        self.interval += (min(gap, 3 * self.interval) - self.interval) / 8
        self.index, self.time, self._waited = self.index + 1, time, self._waited + gap
        wanted = self._waited + 0.95 * self.interval > self.step + 1e-9
        if wanted:
            self._waited = 0.0
        return wanted


def _read_ahead(frames: Iterator[Frame], depth: int) -> Generator[Frame, None, None]:
    """Decode on another thread while the caller works."""
    ready: queue.Queue[Frame | Exception | None] = queue.Queue(depth)
    stop = threading.Event()

    def decode() -> None:
        try:
            for frame in frames:
                ready.put(frame)
                if stop.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=decode, daemon=True)
    thread.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        while not ready.empty():
            ready.get()
        thread.join()


def write_video(
    path: Path,
    frames: Iterable[tuple[float, Image]],
    *,
    fps: float,
    quality: int = 23,
    preset: str = "veryfast",
) -> None:
    """Write (seconds, RGB) pairs atomically as H.264 that browsers play; `quality` is the CRF."""
    time_base = Fraction(1, 90000)
    with (
        atomic_path(path) as partial,
        av.open(str(partial), "w", format="mp4", options={"movflags": "+faststart"}) as container,
    ):
        options = {"crf": str(quality), "preset": preset}
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(1001), options)
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", time_base
        stream.codec_context.colorspace = 6  # BT.601, which the conversion from RGB uses
        for number, (time, image) in enumerate(frames):
            if number == 0:
                stream.height, stream.width = (side // 2 * 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image[: stream.height, : stream.width], "rgb24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
