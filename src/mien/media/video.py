"""Read a video in one forward pass, and write H.264.

Times are real seconds from where a player starts: that is the first frame, unless sound begins
before it. Slow motion is put back to the speed of life.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import xarray as xr

from mien.core.errors import InputError, UsageError
from mien.core.files import atomic_path, check_file, is_image
from mien.core.tracks import stride_for
from mien.media.coding import quantiser_of
from mien.media.decoded import PictureGeometry
from mien.media.frames import Frame, Image
from mien.media.images import check_pixels, read_image
from mien.media.timing import Clock, tagged_slowing

# Playlists and the like are left out: they would open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,gif,mxf,dv,yuv4mpegpipe"
_OPENING: dict[str, Any] = {
    "container_options": {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"},
    # Before PyAV 19, which has no such argument, one tag in Latin-1 makes a file unreadable.
    **({"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}),
}
READ_AHEAD_PIXELS = 6_000_000

Indices = Set[int] | None
Timed = Iterable[tuple[float, Image]]


def read_frames(
    path: Path,
    *,
    rate: float | None = None,
    indices: Iterable[int] | None = None,
    fps: float | None = None,
    threads: int = 0,
    on_progress: Callable[[float], None] = lambda share: None,
    on_facts: Callable[[dict[str, Any]], None] = lambda facts: None,
) -> Generator[Frame, None, None]:
    """The frames of a video, or the one frame of a picture, in one forward pass.

    Args:
        path: A video or a picture.
        rate: About this many frames a second, never fewer. None gives every frame.
        indices: Exactly these source frames instead, such as a track's `frame` values: each once,
            in rising order. One that the file lacks is an error.
        fps: The rate at which a video was really filmed, if it plays at another. It overrules
            the camera's slow-motion tag, which is otherwise followed.
        threads: The decoder's threads; 0 is all cores.
        on_progress: Called now and then with the share done, 0 to 1.
        on_facts: Called at a video's end with `Video.facts`.

    Yields:
        Frames. One that could not be decoded has no planes.
    """
    wanted, last = None if indices is None else set(map(int, indices)), 0
    if not is_image(path):
        with Video(path, rate=rate, indices=wanted, fps=fps, threads=threads) as video:
            length = max(wanted) if wanted else video.duration * video.fps
            for number, frame in enumerate(video):
                if number % 25 == 0:
                    on_progress(min(1.0, frame.index / length) if length else 0.0)
                last = frame.index
                yield frame
            on_facts(video.facts)
    elif wanted in (None, {0}):
        yield Frame.from_rgb(read_image(path))
    if wanted and last < max(wanted):
        raise InputError(f"{path}: has no frame {max(wanted)}; is it the file that was tracked?")


def tracked_frames(tracks: xr.Dataset, path: Path) -> Iterator[tuple[int, Frame]]:
    """Each record of the tracks with its frame of the file, less those that are damaged."""
    records = {int(index): record for record, index in enumerate(tracks["frame"].values)}
    for frame in read_frames(path, indices=records):
        size = (frame.width, frame.height)
        if (tracks.attrs.get("width", size[0]), tracks.attrs.get("height", size[1])) != size:
            raise InputError(f"{path}: its size is not that of the picture that was tracked")
        if frame.planes:
            yield records[frame.index], frame


class Video(ExitStack):
    """An open video, for a `with` block: its facts, and its frames as `read_frames` chooses them.

    `fps` and `duration` are in real time, in which the file plays `slowed` times too slowly.
    After iterating, `missing_frames` counts those that the file should have had and lacked.
    """

    def __init__(
        self,
        path: Path,
        *,
        rate: float | None = None,
        indices: Indices = None,
        fps: float | None = None,
        threads: int = 0,
    ) -> None:
        super().__init__()
        check_file(path)
        if fps is not None and not 0 < fps < math.inf:
            raise UsageError(f"fps must be a positive number of frames a second, not {fps}")
        self.path, self.rate, self._indices, self.missing_frames = path, rate, indices, 0
        try:
            container = av.open(f"file:{path.resolve()}", **_OPENING)
        except av.FFmpegError as error:
            raise InputError(f"{path}: not a video, or cut off before its index") from error
        with ExitStack() as unless_usable:
            unless_usable.enter_context(container)
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{path}: holds no video that can be decoded")
            self._container, self._stream, self._codec = container, stream, stream.codec_context
            check_pixels(path, self._codec.width, self._codec.height)
            self.push(unless_usable.pop_all())
        self._codec.thread_type, self._codec.thread_count = "AUTO", threads
        self._bytes = self._packets = 0
        self._is_avi = container.format.name == "avi"
        self._read_timing(fps)
        # In H.264 at a constant rate, unwanted frames that no other refers to need no decoding.
        declared = float(stream.base_rate or 0) * self.duration * self.slowed
        steady = stream.frames and abs(declared - stream.frames) < 0.4
        can_skip = steady and self._codec.name == "h264" and not self._is_avi
        self._stride = stride_for(self.fps, rate) if rate else 1
        self._skipping = can_skip and (self._stride > 1 or bool(indices))

    def _read_timing(self, filmed_fps: float | None) -> None:
        stream, container = self._stream, self._container
        average, base = float(stream.average_rate or stream.guessed_rate or 25), stream.base_rate
        # The last frame's length is often stored wrongly, which puts the average a little off.
        stored = float(base) if base and abs(float(base) / average - 1) < 0.02 else average
        tags = {**container.metadata, **stream.metadata}
        self.slowed = filmed_fps / stored if filmed_fps else tagged_slowing(self.path, tags, stored)
        self.fps = average if self.slowed == 1 else stored * self.slowed
        self._tick = float(stream.time_base or 0) / self.slowed
        self.duration = (stream.duration or 0) * self._tick or _tagged_duration(
            stream
        ) / self.slowed
        start = container.start_time
        self._zero = None if start is None or self._is_avi else start / av.time_base / self.slowed

    @property
    def facts(self) -> dict[str, Any]:
        """After iterating, for the tracks' attributes. `bit_rate` is bits a real second."""
        return {
            "codec": self._codec.codec.canonical_name,
            # Counted, since Matroska and MPEG-TS state none, and a file's size includes its sound.
            "bit_rate": 8 * self._bytes * self.fps / self._packets if self._packets else math.nan,
            "missing_frames": self.missing_frames,
            **({"slowed": self.slowed} if self.slowed != 1 else {}),
        }

    def __iter__(self) -> Iterator[Frame]:
        depth = READ_AHEAD_PIXELS // max(1, self._codec.width * self._codec.height)
        return self.enter_context(closing(_read_ahead(self._chosen(), min(16, max(2, depth)))))

    def _wanted(self, index: int, *, due: bool) -> bool:
        return due if self._indices is None else index in self._indices

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """Stored frames in presentation order, and None wherever decoding failed."""
        try:
            for packet in self._container.demux(self._stream):
                self._bytes += packet.size
                self._packets += packet.size > 0
                if self._skipping:
                    since_start = ((packet.pts or 0) - (self._stream.start_time or 0)) * self._tick
                    index = round(since_start * self.fps)
                    wanted = self._wanted(index, due=index % self._stride == 0)
                    self._codec.skip_frame = "DEFAULT" if wanted else "NONREF"
                try:
                    for frame in packet.decode():
                        yield None if frame.is_corrupt else frame  # type: ignore[misc]
                except av.FFmpegError:
                    yield None
        except av.FFmpegError:
            yield None

    def _quantiser(self) -> float:
        """Only H.264's decoder tells it, and only tracking, which chooses no indices, needs it."""
        if self._codec.name != "h264" or self._indices is not None:
            return 0.0
        with av.open(f"file:{self.path.resolve()}", **_OPENING) as again:
            return quantiser_of(again, self._stream.index)

    def _chosen(self) -> Iterator[Frame]:
        clock, geometry = Clock(1 / self.fps, self.rate, self._zero), None
        damaged, broken, quantiser = False, False, self._quantiser()
        last = None if self._indices is None else max(self._indices, default=-1)
        for stored in self._decoded():
            if last is not None and clock.index >= last:
                return
            if stored is None:
                damaged = True
                continue
            if geometry is None:
                aspect = float(self._stream.sample_aspect_ratio or 1)
                geometry = PictureGeometry(stored, aspect, self._codec.color_trc)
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
                frame = geometry.wrap(stored, clock.index, time, after_break=broken)
                yield replace(frame, quantiser=quantiser)
                broken = False
        if geometry is None:
            raise InputError(f"{self.path}: no frame could be decoded")
        short = round((self.duration + clock.start - clock.time) / clock.interval) - 1
        self.missing_frames += short if short > (0 if damaged else 0.25 * self.fps + 2) else 0


def _tagged_duration(stream: av.VideoStream) -> float:
    """Matroska's length of this one stream, or 0. The file's own may be that of longer sound."""
    tag = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    start = float((stream.start_time or 0) * (stream.time_base or 0))
    return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - start if tag else 0.0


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
        # Left to itself, x264 writes pictures that vary with the processor, and from run to run.
        repeatable = "cpu-independent=1:threads=4:sliced-threads=0"
        options = {"crf": str(quality), "preset": preset, "x264-params": repeatable}
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", time_base
        codec.colorspace = 6  # BT.601, which the conversion from RGB uses
        for number, (time, image) in enumerate(frames):
            if number == 0:
                codec.height, codec.width = (side // 2 * 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image[: codec.height, : codec.width], "rgb24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
