"""Face crops from pictures and from videos, by mien's own dog model."""

from pathlib import Path

import numpy as np

from mien.audit.pictures import LONGEST_SIDE, digest, encode, seeded
from mien.core.files import write_bytes, write_text
from mien.media.frames import Frame, Image
from mien.media.video import Video
from mien.media.windows import window_around
from mien.models.assembly import load_model
from mien.models.interfaces import Face, Model
from mien.models.options import TrackingOptions
from mien.tracking.tracker import find_faces

_SEARCH_RATE = 4  # frames a second; nearer ones are almost the same picture


def dog_model() -> Model:
    """The bundled model."""
    return load_model(TrackingOptions())


def largest_face(frame: Frame, model: Model) -> Face | None:
    """The face that fills most of the frame."""
    return max(find_faces(frame, model), key=lambda face: face.window.side, default=None)


def face_crop(picture: Image) -> Image | None:
    """A square around the largest face, ears included."""
    return _crop(Frame.from_rgb(picture), dog_model())


def _crop(frame: Frame, model: Model) -> Image | None:
    if (face := largest_face(frame, model)) is None:
        return None
    window = window_around(face.points, model.scheme, margin=1.1, roll=0.0)
    size = int(np.clip(window.side, 224, LONGEST_SIDE))
    return frame.view(window.matrix(size), (size, size))


def video_faces(path: Path, name: str, count: int, seed: int, cache: Path) -> dict[int, Path]:
    """Crops of up to `count` random frames that show a face, as files, by frame number."""
    model, stat = dog_model(), path.stat()
    folder = cache / digest(name, stat.st_size, stat.st_mtime_ns, count, seed, model.hash)
    listing = folder / "frames.txt"
    if not listing.exists():
        crops = _sample_crops(path, count, seeded(seed, name), model)
        for index, crop in crops.items():
            write_bytes(folder / f"{index}.png", encode(crop, "PNG"))
        write_text(listing, " ".join(map(str, sorted(crops))))
    return {int(index): folder / f"{index}.png" for index in listing.read_text().split()}


def _sample_crops(
    path: Path, count: int, random: np.random.Generator, model: Model
) -> dict[int, Image]:
    """Every frame draws a lot; faces are sought only in those whose lot could still win."""
    kept: dict[float, tuple[int, Image]] = {}
    with Video(path, rate=_SEARCH_RATE) as video:
        for frame in video:
            lot = random.random()
            could_win = frame.planes and (len(kept) < count or lot < max(kept))
            if could_win and (crop := _crop(frame, model)) is not None:
                kept[lot] = (frame.index, crop)
                if len(kept) > count:
                    del kept[max(kept)]
    return dict(kept.values())
