"""Read a video in one forward pass, with real presentation times; and write H.264."""

import queue
import re
import threading
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Self

import av

from mien.errors import InputError
from mien.io.atomic import atomic_path
from mien.io.frames import Frame, Image
from mien.io.images import check_pixels
from mien.io.paths import check_file
from mien.io.pictures import PictureGeometry
from mien.tracks import stride_for

# Playlists and the like are left out: they would open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,gif,mxf,dv,yuv4mpegpipe"
READ_AHEAD_PIXELS = 6_000_000


class Video:
    """A video's frames at about `rate` a second (every frame if None), never fewer.

    After iterating, `missing_frames` counts those that the file should have had and lacked.
    """

    def __init__(self, path: Path, *, rate: float | None = None, threads: int = 0) -> None:
        check_file(path)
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
        self._stride = 1
        if self.rate and steady and stream.codec_context.name == "h264" and not self._is_avi:
            self._stride = stride_for(self.fps, self.rate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.close()
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """Stored frames in presentation order, and None wherever decoding failed."""
        try:
            for packet in self._container.demux(self._stream):
                if self._stride > 1:
                    since_start = ((packet.pts or 0) - (self._stream.start_time or 0)) * self._tick
                    unwanted = round(since_start * self.fps) % self._stride
                    self._stream.codec_context.skip_frame = "NONREF" if unwanted else "DEFAULT"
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
            absent = clock.times_before(time) if damaged or self._stride > 1 else []
            for unseen in absent:
                self.missing_frames += damaged
                if clock.advance(unseen):
                    yield Frame((), geometry.width, geometry.height, clock.index, unseen)
            # A threaded decoder reports damage a few frames before the hole shows.
            damaged, broken = damaged and not absent, broken or jumped
            if clock.advance(time):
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
