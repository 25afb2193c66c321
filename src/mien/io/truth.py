"""Ground truth to score a model against: points, boxes, action units, emotions and pose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, UsageError
from mien.core.files import check_file
from mien.core.scheme import Scheme
from mien.io import unit_codes
from mien.io.coded_sets import find_coded_set
from mien.io.labels import Labelled, holds_labels, read_labels
from mien.io.media_folder import MediaFolder, one_spelling
from mien.io.tables import WORKBOOK_SUFFIXES, Table, is_missing, raise_problems, read_table
from mien.io.track_files import recognise
from mien.io.wider import find_wider, read_wider
from mien.media.frames import Frame
from mien.media.windows import Points

BOX, POSE = ["left", "top", "right", "bottom"], ["yaw", "pitch", "roll"]
_SIZED = ["x", "y", "width", "height"]
_TABLE_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv", ".txt"}
_ALIASES = unit_codes.ALIASES | {
    **dict(zip(("x1", "y1", "x2", "y2"), BOX, strict=True)),
    **dict(zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True)),
    **{f"{angle}_{unit}": angle for angle in POSE for unit in ("deg", "degrees")},
    "w": "width",
    "h": "height",
    "expression": "emotion",
    "picture": "file",
}
_EMOTIONS = {
    "angry": "anger",
    "disgusted": "disgust",
    "happy": "happiness",
    "joy": "happiness",
    "afraid": "fear",
    "fearful": "fear",
    "sad": "sadness",
    "surprised": "surprise",
}


@dataclass(frozen=True)
class Truth:
    """Labelled faces, as `read_truth` gives them. The tables share their index.

    Attributes:
        faces: `picture` (a number for each picture or frame), `path`, `file`, `group`, and
            whichever of `frame` or `time`, a box's edges, `emotion` and angles were given.
        units: A column for each unit: 1, 0, or NaN where it was not coded.
        subsets: If the labels are boxes of every face, a column for each set of faces that is
            scored; a face outside it may be found or not.
        labelled: By `picture`, if the labels are points.
    """

    faces: pd.DataFrame
    units: pd.DataFrame
    subsets: pd.DataFrame
    labelled: Sequence[Labelled] = ()

    @classmethod
    def of_points(cls, labelled: Sequence[Labelled]) -> "Truth":
        """The truth that `read_labels` gives."""
        rows = [
            (number, entry.path, entry.path.name, entry.group)
            for number, entry in enumerate(labelled)
            for _ in entry.faces
        ]
        faces = pd.DataFrame(rows, columns=["picture", "path", "file", "group"])
        return cls(faces, faces[[]], faces[[]], labelled)

    def sample(self, limit: int) -> "Truth":
        """At most this many evenly spread pictures or frames, with all their faces."""
        kept = self.faces["picture"].isin(spread(self.faces["picture"].unique().tolist(), limit))
        return replace(
            self, faces=self.faces[kept], units=self.units[kept], subsets=self.subsets[kept]
        )

    def pictures(self) -> Iterator[tuple[Frame, pd.DataFrame, Points | None]]:
        """Each picture or frame that exists, its rows of `faces`, and their points."""
        if self.labelled:
            for number, rows in self.faces.groupby("picture"):
                entry = self.labelled[number]
                yield Frame.from_rgb(entry.read()), rows, entry.faces
            return
        clock = "time" if "time" in self.faces else "frame"
        for path, rows in self.faces.groupby("path", sort=False):
            moments = rows[clock].to_numpy()
            for frame, places in unit_codes.coded_frames(path, moments, by_time=clock == "time"):
                for _, own in rows.iloc[places].groupby("picture") if frame.planes else ():
                    yield frame, own, None


def spread(items: list, limit: int) -> list:
    """At most `limit` evenly spread items.

    >>> spread(list(range(10)), 3)
    [0, 3, 6]
    """
    if limit < 1:
        raise UsageError(f"limit must be 1 or more, not {limit}")
    count = min(limit, len(items))
    return [items[done * len(items) // count] for done in range(count)]


def emotion_name(word: str) -> str:
    """An emotion's noun, however it was typed.

    >>> emotion_name(" Happy")
    'happiness'
    """
    return _EMOTIONS.get(one_spelling(word), one_spelling(word))


def holds_truth(path: Path) -> bool:
    """False only for a folder with no label files in it."""
    return holds_labels(path) or bool(find_coded_set(path) or find_wider(path))


def read_truth(
    path: str | Path,
    scheme: Scheme,
    *,
    media: str | Path | None = None,
    present_from: float | None = None,
) -> Truth:
    """Read ground truth for `evaluate` and `stress_test`.

    Args:
        path: A table with `file` and any of units (AU12, ...), `emotion`, `yaw`, `pitch`, `roll`
            (degrees) and a box (pixels); a folder with DISFA, DISFA+, CK+, RAF-AU or WIDER FACE;
            or landmarks that `read_labels` takes.
        scheme: The model's, for landmarks.
        media: The folder that holds the pictures and videos; by default, that of the labels.
        present_from: The least intensity that counts as present; by default 2 for DISFA and
            DISFA+, as in papers, and otherwise 1.

    Returns:
        The faces and what is known of each.

    Examples:
        >>> import tempfile, mien
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Path(folder, "ann.jpg").touch()
        ...     _ = Path(folder, "truth.csv").write_text("file,AU12,emotion\\nann,C,Happy")
        ...     truth = read_truth(Path(folder, "truth.csv"), mien.load_scheme("human"))
        >>> truth.faces["emotion"].tolist(), truth.units["AU12"].tolist()
        (['happiness'], [1.0])
    """
    path, usual, subsets = Path(path), 1.0, None
    if not path.is_dir():
        check_file(path)
    # WIDER's box files lie in a folder beside those of the pictures.
    is_beside = path.absolute().parent.name == "wider_face_split"
    files = unit_codes.media_folder(path, media or (path.parent / ".." if is_beside else None))
    if coded := find_coded_set(path):
        rows, levels, usual = coded[0](coded[1], files.folder)
    elif boxes := find_wider(path):
        rows, subsets = _wider_rows(boxes, files)
        levels = rows[[]]
    elif path.suffix.lower() in _TABLE_SUFFIXES and not path.is_dir() and not recognise(path):
        rows, levels = _table_rows(read_table(path, required=["file"], aliases=_ALIASES), files)
    elif media or present_from is not None:
        raise UsageError(
            f"{path}: not a table or a known data set, which media and present_from are for"
        )
    else:
        return Truth.of_points(read_labels(path, scheme))
    units = unit_codes.presence(levels, usual if present_from is None else present_from)
    faces = _numbered(rows.reset_index(drop=True), files)
    if subsets is None:
        # Beside other labels, boxes only say which faces are meant, and others may be in view.
        only_boxes = units.columns.empty and not {"emotion", *POSE} & set(faces)
        subsets = faces[BOX].notna().all(axis=1).to_frame("all") if only_boxes else faces[[]]
    return Truth(faces, units, subsets)


def _numbered(rows: pd.DataFrame, files: MediaFolder) -> pd.DataFrame:
    """Pictures are grouped by subject where subjects recur, and otherwise by folder."""
    has_subjects = "subject" in rows and rows["subject"].duplicated().any()
    return rows.assign(
        picture=rows.groupby(["path", "time" if "time" in rows else "frame"], sort=False).ngroup(),
        file=rows["path"].map(files.names(set(rows["path"]))),
        group=rows["subject"] if has_subjects else [p.absolute().parent.name for p in rows["path"]],
    )


def _wider_rows(labels: list[Path], files: MediaFolder) -> tuple[pd.DataFrame, pd.DataFrame]:
    faces, subsets = read_wider(labels)
    found = files.find_all(faces["file"].unique())
    if absent := [name for name, file in found.items() if not isinstance(file, Path)]:
        raise InputError(
            f"{files.folder}: lacks {len(absent)} of the {len(found)} labelled pictures, "
            f"such as {absent[0]}. Give the folder that holds them as --media"
        )
    return _edges(faces[_SIZED]).assign(path=faces["file"].map(found), frame=0), subsets


def _edges(sized: pd.DataFrame) -> pd.DataFrame:
    corner, size = np.hsplit(sized.to_numpy(float), 2)
    return pd.DataFrame(np.c_[corner, corner + size], sized.index, BOX)


def _table_rows(table: Table, files: MediaFolder) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = replace(table, cells=table.cells.drop_duplicates())
    rows, problems = unit_codes.table_rows(table, files)
    frames, levels = rows.drop(columns="subject", errors="ignore"), unit_codes.table_levels(table)
    boxes, cells = _table_boxes(table), table.cells
    known = {angle: table.numbers(angle, thousands=False) for angle in POSE if angle in cells}
    faults = {
        f"{name} must be in degrees, up to 360": own.abs() > 360 for name, own in known.items()
    }
    if "emotion" in cells:
        known["emotion"] = cells["emotion"].map(emotion_name).mask(cells["emotion"].map(is_missing))
    if not (known or boxes.columns.size or levels.columns.size):
        raise InputError(
            f"{table.path.name}: has nothing to score. Add columns for units (such as AU12), "
            "emotion, yaw, pitch, roll, or a box (left, top, right, bottom)"
        )
    edges = boxes.reindex(columns=BOX)
    boxed = (edges["right"] > edges["left"]) & (edges["bottom"] > edges["top"])
    faults |= {
        "its box is incomplete or has no area": edges.notna().any(axis=1) & ~boxed,
        "its box must be in pixels": boxed & (edges.max(axis=1) <= 2),
        "another row has the same picture or frame; give each face a box": (
            frames.duplicated(keep=False) & ~boxed
        ),
    }
    raise_problems(problems or unit_codes.row_problems(table, faults))
    return rows.join(boxes).assign(**known), levels


def _table_boxes(table: Table) -> pd.DataFrame:
    """`width` and `height` alone may be the picture's."""
    given = set(table.cells)
    for names in (BOX, _SIZED, BOX[:2] + _SIZED[2:]):
        if given >= set(names):
            numbers = pd.DataFrame({name: table.numbers(name, thousands=False) for name in names})
            return numbers if names == BOX else _edges(numbers)
    if given & {*BOX, "x", "y"}:
        raise InputError(
            f"{table.path.name}: a box needs the columns left, top, right and bottom, or x, y, "
            "width and height"
        )
    return table.cells[[]]
