"""Small copies of videos and pictures, for pages to show."""

import io
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

import PIL.Image

from mien.core.files import is_image, write_bytes
from mien.media.frames import Image
from mien.media.video import read_frames, write_video

PREVIEW_SIDE = 480


def jpeg_of(picture: Image, longest_side: int) -> bytes:
    """An RGB array as a JPEG no larger than `longest_side`."""
    small, buffer = PIL.Image.fromarray(picture), io.BytesIO()
    small.thumbnail((longest_side, longest_side))
    small.save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def write_preview(
    source: Path,
    target: Path,
    times: Mapping[int, float],
    *,
    blank: Container[int] = (),
    threads: int = 0,
) -> None:
    """A JPEG of a picture, or H.264 of just those frames of a video that `times` names.

    `times` says when in the preview each source frame is shown. Frames in `blank` are black.
    """

    def pictures() -> Iterator[tuple[float, Image]]:
        for frame in read_frames(source, indices=times, threads=threads):
            if frame.planes:
                small = frame.whole(min(PREVIEW_SIDE, max(frame.width, frame.height)))[0]
                yield times[frame.index], 0 * small if frame.index in blank else small

    if is_image(source):
        write_bytes(target, jpeg_of(next(pictures())[1], PREVIEW_SIDE))
    else:
        fps = (len(times) - 1) / (max(times.values()) or 1) or 1
        write_video(target, pictures(), fps=fps, quality=28, preset="superfast")
