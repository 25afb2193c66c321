"""When each frame of a video was taken: slow-motion tags, and a clock that survives bad stamps.

Android writes the rate of filming into the tag `com.android.capture.fps`, in ordinary clips too.
Sony ends an MP4 with XML that gives the rates of filming and of playback. An iPhone's original is
stored at its real rate; a copy with the slow part rendered in has no tag that tells it from an
ordinary clip.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

# Between these rates an Android tag is only what was asked of the camera: in dim light it delivers
# half of that or less, in real time.
FASTEST_TIME_LAPSE, SLOWEST_SLOW_MOTION = 12, 90
_SONY_XML_BYTES = 65536


def tagged_slowing(path: Path, tags: Mapping[str, str], stored_fps: float) -> float:
    """How many times slower than life the camera says that the file plays; 1 if it does not say."""
    if android := re.fullmatch(r"\d{1,5}(\.\d*)?", tags.get("com.android.capture.fps", "")):
        filmed = float(android[0])
        slow = filmed >= max(SLOWEST_SLOW_MOTION, 1.9 * stored_fps)
        quick = 0 < filmed <= min(FASTEST_TIME_LAPSE, stored_fps / 1.9)
        return filmed / stored_fps if slow or quick else 1.0
    with path.open("rb") as file:
        file.seek(-min(_SONY_XML_BYTES, path.stat().st_size), os.SEEK_END)
        sony = dict(re.findall(rb' (capture|format)Fps="([1-9]\d{0,4}(?:\.\d+)?)p?"', file.read()))
    # Rates such as 29.97 and 30 are one rate, named in two ways.
    ratio = float(sony[b"capture"]) / float(sony[b"format"]) if len(sony) == 2 else 1.0
    return ratio if abs(ratio - 1) > 0.01 else 1.0


class Clock:
    """Frames' times and source indices, and which of them to analyse at `rate`.

    `zero` is the stamp at which a player starts; `start` becomes the first frame's time.
    """

    def __init__(self, interval: float, rate: float | None, zero: float | None) -> None:
        self.interval, self.step = interval, 1 / rate if rate else 0.0
        self.index, self.time, self.start, self._zero = -1, -interval, 0.0, zero
        self._origin: float | None = None
        self._nominal, self._waited = interval, float("inf")

    def place(self, stamp: float | None) -> tuple[float, bool]:
        """A timestamp's time, and whether the stream's clock jumped back (joined recordings)."""
        expected = self.time + self.interval
        if stamp is None:
            return expected, False
        if self._origin is None:
            # Under a millisecond is the rounding of one stream's stamps to another's.
            if self.index < 0 and self._zero is not None and stamp - self._zero > 1e-3:
                self.start = expected = stamp - self._zero
                self.time += self.start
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
