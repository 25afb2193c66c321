"""A tracked video's frames in any order, each exactly the one that was tracked.

A frame is known by its timestamp. Where stamps are absent or occur twice, as in recordings that
were joined end to end, frames are counted from the start instead, which is slow and as exact.
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.media.decoded import PictureGeometry
from mien.media.frames import Frame
from mien.media.video import Video, read_frames

BEHIND = 12  # frames before the one sought that are kept, for stepping back
AHEAD = 1.5  # seconds; up to this far, decoding on is quicker than seeking
KEPT_PIXELS = 100_000_000
SAME_STAMP = 2e-5  # seconds
_STAMPS_MAY_JUMP = 0x200  # FFmpeg's AVFMT_TS_DISCONT, a flag of MPEG's containers
_RETREATS = (0, 1, 5, 30)  # seconds; some containers seek to after the key frame that is needed

Found = Generator[tuple[int, Frame], None, None]


class TrackedVideo(Video):
    """An open video, for one thread at a time; `frame` gives that of a record of the tracks."""

    def __init__(self, path: Path, tracks: xr.Dataset) -> None:
        super().__init__(path)
        self._numbers = tracks["frame"].values
        self._clock = tracks["time"].values * float(tracks.attrs.get("slowed", 1))
        self.kept: dict[int, Frame] = {}  # by record; any thread may look
        self._coming: Found | None = None
        self._reached, self._base = 0, float(self._stream.time_base or 0)
        self.callback(self._restart, None)
        if (first := next(filter(None, self._decoded()), None)) is None:
            raise InputError(f"{path}: has no frame that can be decoded")
        aspect = float(self._stream.sample_aspect_ratio or 1)
        self._geometry = PictureGeometry(first, aspect, self._codec.color_trc)
        size = self._geometry.width, self._geometry.height
        if size != (tracks.attrs.get("width"), tracks.attrs.get("height")):
            raise InputError(f"{path}: its size is not that of the picture that was tracked")
        stamp = self._stamp(first)
        self._origin = (stamp or 0) - self._clock[0]
        rejoined = self._stream.container.format.flags & _STAMPS_MAY_JUMP and (
            abs(self.duration * self.slowed - np.ptp(self._clock)) > 1
        )
        self._has_stamps = stamp is not None and not rejoined

    def frame(self, record: int) -> Frame:
        """The record's frame. A damaged one has no planes."""
        if record not in self.kept:
            distance = self._clock[record] - self._clock[self._reached]
            if not (self._coming and 0 < distance <= (AHEAD if self._has_stamps else np.inf)):
                self._restart((self._sought if self._has_stamps else self._counted)(record))
            if not self._reach(record):
                self._restart(self._counted(record))
                self._reach(record)
        return self.kept[record]

    def _restart(self, coming: Found | None) -> None:
        if self._coming:
            self._coming.close()
        self._coming = coming

    def _reach(self, record: int) -> bool:
        for self._reached, frame in self._coming or ():  # noqa: B020
            self.kept.pop(self._reached, None)
            self.kept[self._reached] = frame
            if len(self.kept) > max(2 * BEHIND, KEPT_PIXELS // (frame.width * frame.height)):
                del self.kept[next(iter(self.kept))]
            if self._reached >= record:
                break
        return record in self.kept

    def _counted(self, record: int) -> Found:
        first = max(0, record - BEHIND)
        yield from enumerate(read_frames(self.path, indices=self._numbers[first:]), first)

    def _sought(self, record: int) -> Found:
        first = max(0, record - BEHIND)
        for retreat in _RETREATS:
            # The frames behind are a gift; they are not worth a whole group of pictures more.
            frames = self._from_key_frame(self._clock[record] - retreat, self._clock[first])
            if (key := next(frames, None)) and key[0] <= self._clock[record] + SAME_STAMP:
                break
        while key:
            time, stored = key
            own = int(np.searchsorted(self._clock, time - SAME_STAMP))
            if first <= own < len(self._clock) and self._clock[own] - time < SAME_STAMP:
                yield own, self._geometry.wrap(stored, self._numbers[own], time, after_break=False)
            key = next(frames, None)

    def _from_key_frame(self, time: float, wanted: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames with their times, from the key frame before `time` until the first damage."""
        container, keyed = cast("av.container.InputContainer", self._stream.container), False
        can_skip = self._codec.name == "h264" and not self._is_avi
        try:
            container.seek(round((time + self._origin) / self._base), stream=self._stream)
            for packet in container.demux(self._stream):
                early = (packet.pts or 0) * self._base - self._origin < wanted - SAME_STAMP
                self._codec.skip_frame = "NONREF" if can_skip and early else "DEFAULT"
                for stored in packet.decode():
                    # What comes out before a key frame lacks the frames that it was built on.
                    keyed |= stored.key_frame
                    if keyed and not stored.is_corrupt and (at := self._stamp(stored)) is not None:
                        yield at - self._origin, stored
        except av.FFmpegError:
            return

    def _stamp(self, stored: av.VideoFrame) -> float | None:
        stamp = stored.dts if self._is_avi else stored.pts
        return None if stamp is None else stamp * self._base
