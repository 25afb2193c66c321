"""Read a video in one forward pass, with real presentation times; and write H.264."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

import av

from mien.core.errors import InputError
from mien.core.files import atomic_path, check_file, is_image
from mien.core.tracks import stride_for
from mien.media.decoded import PictureGeometry
from mien.media.frames import Frame, Image
from mien.media.images import check_pixels, read_image

# Playlists and the like are left out: they would open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,gif,mxf,dv,yuv4mpegpipe"
_ALLOWED = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
READ_AHEAD_PIXELS = 6_000_000

Indices = Set[int] | None
Timed = Iterable[tuple[float, Image]]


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
    wanted, last = None if indices is None else set(map(int, indices)), 0
    if not is_image(path):
        with Video(path, rate=rate, indices=wanted, threads=threads) as video:
            length = max(wanted) / video.fps if wanted else video.duration
            for number, frame in enumerate(video):
                if number % 25 == 0:
                    on_progress(min(1.0, frame.time / length) if length else 0.0)
                last = frame.index
                yield frame
        on_missing(video.missing_frames)
    elif wanted in (None, {0}):
        yield Frame.from_rgb(read_image(path))
    if wanted and last < max(wanted):
        raise InputError(f"{path}: has no frame {max(wanted)}; is it the file that was tracked?")


class Video(ExitStack):
    """An open video, for a `with` block: its facts, and its frames as `read_frames` chooses them.

    After iterating, `missing_frames` counts those that the file should have had and lacked.
    """

    def __init__(
        self, path: Path, *, rate: float | None = None, indices: Indices = None, threads: int = 0
    ) -> None:
        super().__init__()
        check_file(path)
        self.path, self.rate, self._indices, self.missing_frames = path, rate, indices, 0
        try:
            container = av.open(
                f"file:{path.resolve()}", container_options=_ALLOWED, metadata_errors="ignore"
            )
        except av.FFmpegError as error:
            raise InputError(f"{path}: not a video, or cut off before its index") from error
        with ExitStack() as unless_usable:
            unless_usable.enter_context(container)
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{path}: holds no video that can be decoded")
            check_pixels(path, stream.width, stream.height)
            self.push(unless_usable.pop_all())
        stream.thread_type, stream.codec_context.thread_count = "AUTO", threads
        self._stream, self._is_avi = stream, container.format.name == "avi"
        self.fps = float(stream.average_rate or stream.guessed_rate or 25)
        self._tick = float(stream.time_base or 0)
        self.duration = (stream.duration or 0) * self._tick or _tagged_duration(stream)
        # In H.264 at a constant rate, unwanted frames that no other refers to need no decoding.
        steady = abs(float(stream.base_rate or 0) * self.duration - stream.frames) < 0.4
        can_skip = stream.frames and steady and stream.codec_context.name == "h264"
        self._stride = stride_for(self.fps, rate) if rate else 1
        self._skipping = can_skip and not self._is_avi and (self._stride > 1 or bool(indices))

    def __iter__(self) -> Iterator[Frame]:
        depth = READ_AHEAD_PIXELS // max(1, self._stream.width * self._stream.height)
        return self.enter_context(closing(_read_ahead(self._chosen(), min(16, max(2, depth)))))

    def _wanted(self, index: int, *, due: bool) -> bool:
        return due if self._indices is None else index in self._indices

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """Stored frames in presentation order, and None wherever decoding failed."""
        try:
            for packet in self._stream.container.demux(self._stream):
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

    def _chosen(self) -> Iterator[Frame]:
        clock, geometry = _Clock(1 / self.fps, self.rate), None
        damaged = broken = False
        last = None if self._indices is None else max(self._indices, default=-1)
        for stored in self._decoded():
            if last is not None and clock.index >= last:
                return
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
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, frames, None) for _ in range(depth))
        while (frame := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, frames, None))
            yield frame


def write_video(
    path: Path, frames: Timed, *, fps: float, quality: int = 23, preset: str = "veryfast"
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
