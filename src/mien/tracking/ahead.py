"""Begin to read a calm face in the next frame before this frame's reading is in.

Where a face will be is known only from the frame before, so readings cannot overlap unless one is
begun on a guess. Whether a guess is made, and used, depends on windows alone and never on timing.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import chain, pairwise

from mien.media.frames import Frame
from mien.media.windows import Window, mismatch
from mien.models.interfaces import Face, Landmarker


class ReadAhead:
    """A landmarker for the frames that pass through `frames`.

    A window within `slack`, as a `mismatch`, of the last frame's is served by the reading of that.
    """

    def __init__(self, landmarker: Landmarker, slack: float, threads: Executor) -> None:
        self._landmarker, self._slack, self._threads = landmarker, slack, threads
        self._next: Frame | None = None
        # The windows of the last frame and of this, each with its reading in the frame after.
        self._last: dict[Window, Future[Face] | None] = {}
        self._asked: dict[Window, Future[Face] | None] = {}

    def frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames, each held back until the next is known."""
        for frame, self._next in pairwise(chain(frames, [None])):
            assert frame is not None
            self._last, self._asked = self._asked, {}
            yield frame

    def __call__(self, frame: Frame, window: Window) -> Face:
        near = next((old for old in self._last if mismatch(old, window) < self._slack), None)
        self._asked[window] = None
        if near and self._next and self._next.planes:
            self._asked[window] = self._threads.submit(self._landmarker, self._next, window)
        begun = self._last.pop(near) if near else None
        return begun.result() if begun else self._landmarker(frame, window)
