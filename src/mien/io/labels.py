"""Labelled pictures, from COCO keypoints, DogFLW or CatFLW folders, or DeepLabCut labels."""

import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np

from mien.core.errors import InputError, blaming
from mien.core.files import check_file, is_image, read_text, walk_files
from mien.core.scheme import Scheme, scheme_template
from mien.io.track_files import read
from mien.media.frames import Image
from mien.media.images import read_image
from mien.media.windows import Points


@dataclass(frozen=True)
class Labelled:
    """A picture's (face, point, xy) labels, NaN where a point has none."""

    path: Path
    faces: Points
    size: tuple[int, int] | None = None  # true width and height, if the file was squashed

    def read(self) -> Image:
        """The picture that the labels refer to."""
        image = read_image(self.path)
        return cv2.resize(image, self.size, interpolation=cv2.INTER_CUBIC) if self.size else image

    @property
    def held_out(self) -> bool:
        """True for a twentieth of all pictures, by name, so that copies fall on the same side."""
        return zlib.crc32(self.path.stem.encode()) % 20 == 0

    @property
    def group(self) -> str:
        """The breed's ImageNet code where the name starts with one, otherwise the folder's name."""
        breed = re.match(r"n\d{8}", self.path.name)
        return breed[0] if breed else self.path.parent.name


def read_labels(path: str | Path, scheme: Scheme) -> list[Labelled]:
    """Labels in the scheme's point order. Faces that lack an eye corner are left out."""
    path = Path(path)
    with blaming(path, "cannot be read as labels"):
        labelled = _read_any(path, scheme)
    usable = [Labelled(e.path, e.faces[scheme.iod(e.faces) > 0], e.size) for e in labelled]
    if not (usable := [entry for entry in usable if len(entry.faces)]):
        raise InputError(
            f"{path}: no labelled face with both eye corners. Give a COCO keypoints file, a folder "
            "with images/ and labels/, or a DeepLabCut project"
        )
    if absent := [entry.path for entry in usable if not entry.path.is_file()]:
        raise InputError(f"{path}: {len(absent)} pictures are missing, such as {absent[0]}")
    right, left = scheme.eye_corners
    if np.median([entry.faces[0, left, 0] - entry.faces[0, right, 0] for entry in usable]) < 0:
        raise InputError(
            f"{path}: {scheme.points[right]} is mostly on the picture's right. The scheme's "
            "eye_corners must start with the subject's own right eye, on the picture's left"
        )
    return usable


def holds_labels(path: Path) -> bool:
    """False only for a folder with no label files in it."""
    return not path.is_dir() or any(_is_flw(f) or _is_deeplabcut(f) for f in walk_files(path))


def _is_flw(file: Path) -> bool:
    return file.suffix.lower() == ".json" and file.parent.name.lower() == "labels"


def _is_deeplabcut(file: Path) -> bool:
    is_table = file.stem.startswith("CollectedData") and file.suffix in (".csv", ".h5")
    return is_table and "training-datasets" not in file.parts


def _read_any(path: Path, scheme: Scheme) -> list[Labelled]:
    if not path.is_dir():
        check_file(path)
        return (_read_coco if path.suffix.lower() == ".json" else _read_deeplabcut)(path, scheme)
    files = list(walk_files(path))
    # DeepLabCut saves each table as both CSV and H5.
    tables = {file.with_suffix(""): file for file in files if _is_deeplabcut(file)}
    if tables:
        return [entry for table in tables.values() for entry in _read_deeplabcut(table, scheme)]
    pictures = {(f.parent.parent, f.stem): f for f in files if is_image(f)}
    files = list(filter(_is_flw, files))
    return [
        _read_flw(file, pictures.get((file.parent.parent, file.stem)), scheme) for file in files
    ]


def _point_order(names: list[str], scheme: Scheme, path: Path) -> list[int]:
    """Match by name; points that are only numbered must come in the scheme's order."""
    index = {name.strip().casefold(): i for i, name in enumerate(names)}
    if all(point.casefold() in index for point in scheme.points):
        return [index[point.casefold()] for point in scheme.points]
    if len(names) == len(scheme.points) and all(re.search(r"\d$", name) for name in names):
        return list(range(len(names)))
    raise InputError(
        f'{path}: its {len(names)} points are not those of scheme "{scheme.name}". '
        f"Finish this template and give it as --scheme\n\n{scheme_template(names)}"
    )


def _read_flw(path: Path, picture: Path | None, scheme: Scheme) -> Labelled:
    document = json.loads(read_text(path))
    points = np.array(document.get("landmarks") or document["labels"], dtype=float)
    order = _point_order([f"point_{i}" for i in range(len(points))], scheme, path)
    return Labelled(picture or path.parents[1] / "images" / path.stem, points[None, order, :2])


def _read_coco(path: Path, scheme: Scheme) -> list[Labelled]:
    document = json.loads(read_text(path))
    categories = [category for category in document["categories"] if category.get("keypoints")]
    fitting = [c for c in categories if len(c["keypoints"]) == len(scheme.points)] or categories[:1]
    orders = {c["id"]: _point_order(c["keypoints"], scheme, path) for c in fitting}
    faces: dict[int, list[Points]] = {}
    for annotation in document["annotations"]:
        if annotation["category_id"] in orders:
            rows = np.reshape(annotation["keypoints"], (-1, 3))[orders[annotation["category_id"]]]
            points = np.where(rows[:, 2:] > 0, rows[:, :2], np.nan)
            faces.setdefault(annotation["image_id"], []).append(points)
    labelled = []
    for entry in document["images"]:
        if entry["id"] in faces:
            points, size = np.array(faces[entry["id"]]), None
            if "true_width" in entry:
                size = (entry["true_width"], entry["true_height"])
                points = points * size / (entry["width"], entry["height"])
            labelled.append(Labelled(_coco_picture(path, entry["file_name"]), points, size))
    return labelled


def _coco_picture(path: Path, name: str) -> Path:
    """Look where COCO exports put pictures: crops_train.json -> crops/, or train/, or images/."""
    folders = ["", path.stem, *path.stem.split("_"), "images"]
    places = (path.parent / up / folder / name for up in ("", "..") for folder in folders)
    return next((place for place in places if place.is_file()), path.parent / name)


def _read_deeplabcut(path: Path, scheme: Scheme) -> list[Labelled]:
    tracks = read(path)
    if "picture" not in tracks:
        raise InputError(f"{path}: holds tracks, not labels of pictures")
    order = _point_order(tracks["keypoint"].values.tolist(), scheme, path)
    faces = tracks["position"].values.transpose(0, 3, 2, 1)[:, :, order].astype(float)
    # Paths start at the project's folder, but each table lies beside its own pictures.
    names = [PureWindowsPath(name).name for name in tracks["picture"].values]
    return [Labelled(path.parent / name, own) for name, own in zip(names, faces, strict=True)]
