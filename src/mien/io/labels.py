"""Labelled pictures, from COCO keypoints, DogFLW, CatFLW or 300-W folders, or DeepLabCut tables.

mien's own COCO and DeepLabCut exports are labels too. Those of a video need it, or pictures of its
frames, beside them.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
import xarray as xr

from mien.core.errors import InputError, blaming, collecting_notices, notice
from mien.core.files import check_file, is_image, is_video, read_text, walk_files
from mien.core.scheme import Scheme, scheme_template
from mien.io.formats.naming import keys_in_file, point_key, some
from mien.io.names import recording_name
from mien.io.track_files import read, recognise
from mien.media.frames import Image
from mien.media.images import read_image
from mien.media.video import read_frames
from mien.media.windows import Points

MAX_VIDEO_FRAMES = 5000  # held in memory as JPEG: 2 GB of full HD


@dataclass(frozen=True)
class Labelled:
    """A picture's (face, point, xy) labels in pixels, NaN where a point has none."""

    path: Path
    faces: Points
    size: tuple[int, int] | None = None  # true width and height, if the file was squashed
    frame: int | None = None  # if `path` is a video
    jpeg: np.ndarray | None = field(default=None, repr=False)  # that frame

    def read(self) -> Image:
        """The picture that the labels refer to."""
        if self.jpeg is not None:
            return cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR)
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


# One label file: its path, its points' names, and labels in the order of those names.
Sheet = tuple[Path, list[str], list[Labelled]]


def read_labels(path: str | Path, scheme: Scheme) -> list[Labelled]:
    """Labelled pictures, less the faces that lack an eye corner.

    Args:
        path: A COCO or DeepLabCut file or a folder of them, a DeepLabCut or Lightning Pose project,
            a folder with images/ and labels/, or one with a 300-W .pts file beside each picture.
        scheme: Points are matched to it by name, or by number if they are only numbered.

    Returns:
        For each picture, `faces` is (face, point, xy) in pixels, in the scheme's order.

    Examples:
        >>> import tempfile
        >>> from mien import load_scheme
        >>> dog = load_scheme("dog")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for kind in ("images", "labels"):
        ...         Path(folder, kind).mkdir()
        ...     Path(folder, "images/rex.png").touch()
        ...     labels = {"landmarks": (100 * dog.shape[:, :2] + 200).tolist()}
        ...     _ = Path(folder, "labels/rex.json").write_text(json.dumps(labels))
        ...     [(entry.path.name, entry.faces.shape) for entry in read_labels(folder, dog)]
        [('rex.png', (1, 46, 2))]
    """
    path = Path(path)
    with blaming(path, "cannot be read as labels"):
        labelled = _in_scheme_order(list(_read_any(path, scheme)), scheme)
    usable = [replace(e, faces=e.faces[scheme.iod(e.faces) > 0]) for e in labelled]
    if not (usable := [entry for entry in usable if len(entry.faces)]):
        raise InputError(
            f"{path}: no labelled face with both eye corners. Give a COCO keypoints file, a folder "
            "with images/ and labels/ or with .pts files, or a DeepLabCut project"
        )
    if absent := [entry.path for entry in usable if not entry.path.is_file()]:
        raise InputError(f"{path}: {len(absent)} pictures are missing, such as {absent[0]}")
    right, left = scheme.eye_corners
    if np.median([entry.faces[0, left, 0] - entry.faces[0, right, 0] for entry in usable]) < 0:
        raise InputError(
            f"{path}: {scheme.points[right]} is mostly on the picture's right. The scheme's "
            "eye_corners must start with the subject's own right eye, on the picture's left"
        )
    return _with_frames(usable, path)


def holds_labels(path: Path) -> bool:
    """False only for a folder with no label files in it."""
    kinds = (_is_flw, _is_deeplabcut, _is_pts)
    return not path.is_dir() or any(kind(file) for file in walk_files(path) for kind in kinds)


def _is_pts(file: Path) -> bool:
    return file.suffix.lower() == ".pts"


def _is_flw(file: Path) -> bool:
    return file.suffix.lower() == ".json" and file.parent.name.lower() == "labels"


def _is_deeplabcut(file: Path) -> bool:
    is_table = file.stem.lower().startswith("collecteddata")
    return (
        is_table
        and file.suffix.lower() in (".csv", ".h5")
        and "training-datasets" not in file.parts
    )


def _read_any(path: Path, scheme: Scheme) -> Iterator[Sheet]:
    if not path.is_dir():
        check_file(path)
    files = list(walk_files(path)) if path.is_dir() else [path]
    # DeepLabCut saves each table as both CSV and H5.
    tables = list({f.with_suffix(""): f for f in files if _is_deeplabcut(f)}.values())
    if path.is_dir() and not tables and (documents := list(filter(_is_flw, files))):
        pictures = {(f.parent.parent, f.stem): f for f in files if is_image(f)}
        yield from (_read_flw(f, pictures.get((f.parent.parent, f.stem))) for f in documents)
        return
    if not tables and (documents := list(filter(_is_pts, files))):
        beside = files if path.is_dir() else path.parent.iterdir()
        namesakes = {file.with_suffix(""): file for file in beside if is_image(file)}
        yield from (_read_pts(file, namesakes.get(file.with_suffix(""))) for file in documents)
        return
    exports = (f for f in files if f.suffix.lower() in (".csv", ".json"))
    exports = (f for f in exports if recognise(f) in ("coco", "deeplabcut"))
    for file in tables or (exports if path.is_dir() else files):
        if file.suffix.lower() == ".json":
            yield from _read_coco(file, scheme)
        else:
            yield _read_deeplabcut(file)


def _in_scheme_order(sheets: list[Sheet], scheme: Scheme) -> list[Labelled]:
    """A table may lack points that were added to its project later; they are unlabelled there."""
    known = {point_key(name) for _, names, _ in sheets for name in names}
    labelled, seen = [], set()
    for path, names, entries in sheets:
        places = {point_key(name): place for place, name in enumerate(names)}
        keys = keys_in_file(names, scheme)
        if not places.keys() >= set(keys) and _is_deeplabcut(path):
            keys = keys_in_file(sorted(known), scheme)
        lacking = [name for name, key in zip(scheme.points, keys, strict=True) if key not in places]
        is_most = places.keys() <= set(keys) and 2 * len(lacking) < len(keys)
        if not (is_most or (known >= set(keys) and len(lacking) < len(keys))):
            raise InputError(
                f'{path}: its {len(names)} points are not those of scheme "{scheme.name}", as it '
                f"lacks {some(lacking)}. Finish this template and give it as --scheme\n\n"
                + scheme_template(names)
            )
        if lacking:
            notice(path, f"its pictures have no labels for {some(lacking)}")
        order = [places.get(key, len(names)) for key in keys]
        for entry in entries:
            faces = np.pad(entry.faces, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)[:, order]
            # A project can list a picture both in its video's table and in one for all videos.
            if (identity := (entry.path, entry.frame, faces.tobytes())) not in seen:
                seen.add(identity)
                labelled.append(replace(entry, faces=faces))
    return labelled


def _read_flw(path: Path, picture: Path | None) -> Sheet:
    document = json.loads(read_text(path))
    points = np.array(document.get("landmarks") or document["labels"], dtype=float)
    entry = Labelled(picture or path.parents[1] / "images" / path.stem, points[None, :, :2])
    return path, [f"point_{number}" for number in range(len(points))], [entry]


def _read_pts(path: Path, picture: Path | None) -> Sheet:
    """The points stand between braces, and count pixels from 1, as MATLAB does."""
    if not (listed := re.search(r"\{([^}]*)\}", read_text(path))):
        raise InputError(f"{path.name} has no points between braces")
    points = np.array(listed[1].split(), float).reshape(1, -1, 2) - 1
    entry = Labelled(picture or path.with_suffix(".jpg"), points)
    return path, [f"point_{number}" for number in range(points.shape[1])], [entry]


def _read_coco(path: Path, scheme: Scheme) -> Iterator[Sheet]:
    document = json.loads(read_text(path))
    categories = [category for category in document["categories"] if category.get("keypoints")]
    wanted = set(map(point_key, scheme.points))
    fitting = [c for c in categories if wanted <= set(map(point_key, c["keypoints"]))]
    fitting += [c for c in categories if len(c["keypoints"]) == len(wanted) and c not in fitting]
    layouts = defaultdict(set)
    for category in fitting or categories[:1]:
        layouts[tuple(map(str, category["keypoints"]))].add(category["id"])
    for names, ids in layouts.items():
        faces = defaultdict(list)
        for annotation in document["annotations"]:
            if annotation["category_id"] in ids and annotation.get("keypoints"):
                rows = np.reshape(annotation["keypoints"], (len(names), 3))
                faces[annotation["image_id"]].append(np.where(rows[:, 2:] > 0, rows[:, :2], np.nan))
        images = [image for image in document["images"] if image["id"] in faces]
        yield path, list(names), [_coco_entry(path, i, np.array(faces[i["id"]])) for i in images]


def _coco_entry(path: Path, image: dict, faces: Points) -> Labelled:
    name = PureWindowsPath(image["file_name"]).as_posix()
    picture = _first_file(path, name)
    if "true_width" in image:
        size = (image["true_width"], image["true_height"])
        return Labelled(picture, faces * size / (image["width"], image["height"]), size)
    if "frame_id" in image and not picture.is_file():
        stem = Path(name).stem.rpartition("_")[0]
        return Labelled(_recording(path, stem) or picture, faces, frame=image["frame_id"])
    return Labelled(picture, faces)


def _read_deeplabcut(path: Path) -> Sheet:
    tracks = _read_table(path)
    faces = tracks["position"].values.transpose(0, 3, 2, 1).astype(float)
    if "picture" in tracks:
        names = [PureWindowsPath(name) for name in tracks["picture"].values]
        one_folder = len({name.parent for name in names}) == 1
        pictures = [_table_picture(path, name, one_folder) for name in names]
        entries = [Labelled(*pair) for pair in zip(pictures, faces, strict=True)]
    elif video := _recording(path, recording_name(path.name)):
        notice(path, f"holds tracks; all their points are taken as labels of {video.name}")
        frames = tracks["frame"].values.tolist()
        entries = [Labelled(video, own, frame=n) for n, own in zip(frames, faces, strict=True)]
    else:
        raise InputError(
            f"{path}: holds tracks; to use them as labels, put their video beside them"
        )
    return path, tracks["keypoint"].values.tolist(), entries


def _read_table(path: Path) -> xr.Dataset:
    try:
        with collecting_notices():  # about tracks, which these are not used as
            return read(path, fallback_fps=1)
    except InputError as error:
        if path.suffix == ".csv" or not path.with_suffix(".csv").is_file():
            raise
        notice(path, f"the CSV beside it is read instead ({error})")
        return _read_table(path.with_suffix(".csv"))


def _table_picture(table: Path, name: PureWindowsPath, one_folder: bool) -> Path:
    """Paths start at the project's folder; if a folder was renamed, pictures are by their table."""
    beside = table.parent / name.name
    if one_folder and name.parent.name == table.absolute().parent.name:
        return beside
    places = [table.parent / name.as_posix(), table.parent / "../.." / name.as_posix()]
    found = next((place for place in places if place.is_file()), None)
    return found or (_first_file(table, name.name) if one_folder else places[0])


def _folders(labels: Path) -> list[Path]:
    """Where exports put pictures: crops_train.json has them in crops/, train/ or images/."""
    names = ["", labels.stem, *labels.stem.split("_"), "images", "videos"]
    return [labels.parent / up / name for up in ("", "..") for name in names]


def _first_file(labels: Path, name: str) -> Path:
    places = (folder / name for folder in _folders(labels))
    return next((place for place in places if place.is_file()), labels.parent / name)


def _recording(labels: Path, name: str) -> Path | None:
    """The video or picture of that name, with or without its extension."""
    files = (f for folder in _folders(labels) if folder.is_dir() for f in sorted(folder.iterdir()))
    media = (file for file in files if is_video(file) or is_image(file))
    return next(
        (f for f in media if name.casefold() in (f.name.casefold(), f.stem.casefold())), None
    )


def _with_frames(labelled: list[Labelled], source: Path) -> list[Labelled]:
    """Decode videos' labelled frames in one pass each, since training asks in any order."""
    wanted = defaultdict(set)
    for entry in labelled:
        if entry.frame is not None and not is_image(entry.path):
            wanted[entry.path].add(entry.frame)
    if sum(map(len, wanted.values())) > MAX_VIDEO_FRAMES:
        raise InputError(f"{source}: over the limit of {MAX_VIDEO_FRAMES} frames; keep every n-th")
    jpegs: dict[tuple[Path, int | None], np.ndarray] = {
        (video, frame.index): cv2.imencode(".jpg", frame.whole()[0])[1]
        for video, indices in wanted.items()
        for frame in read_frames(video, indices=indices)
        if frame.planes
    }
    return [
        replace(entry, jpeg=jpegs.get((entry.path, entry.frame)))
        for entry in labelled
        if entry.path not in wanted or (entry.path, entry.frame) in jpegs
    ]
