"""Small copies of videos and pictures, for pages to show."""

import io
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


def write_preview(source: Path, target: Path, *, rate: float, threads: int = 0) -> None:
    """A JPEG of a picture, or H.264 of a video's analysed frames at their own times."""
    pictures = (
        (frame.time, frame.whole(min(PREVIEW_SIDE, max(frame.width, frame.height)))[0])
        for frame in read_frames(source, rate=rate, threads=threads)
        if frame.planes
    )
    if is_image(source):
        write_bytes(target, jpeg_of(next(pictures)[1], PREVIEW_SIDE))
    else:
        write_video(target, pictures, fps=rate, quality=28, preset="superfast")
