"""COCO keypoints: annotation files, and the bare lists that models write as results.

Points are x, y, v, and v = 0 marks one that is not labelled, 1 a hidden one; in results, v is a
score. Each category has its own points. Images are separate pictures unless they carry a
`frame_id`. mien adds `frame_id`, `time`, `track_id`, `score` and `keypoint_scores`, which other
tools ignore.
"""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.core.errors import InputError, notice
from mien.core.files import is_video, read_text, write_text
from mien.core.scheme import parse_scheme
from mien.core.tracks import source_of
from mien.io.formats.frames import number_within
from mien.io.formats.records import Records, Source, to_tracks

Entry = dict[str, Any]


def read(source: Source) -> xr.Dataset:
    """One category: that named by `part`, or else the one with most annotations."""
    content = json.loads(read_text(source.path))
    if is_results := isinstance(content, list):
        content = _from_results(content)
    category = _category(source, content)
    names, images = [str(name) for name in category["keypoints"]], content["images"]
    entries = [e for e in content["annotations"] if e["category_id"] == category["id"]]
    entries = [entry for entry in entries if entry.get("keypoints")]
    place = {image["id"]: number for number, image in enumerate(images)}
    if len(place) < len(images):
        raise InputError("two of its images have the same id")
    for entry in entries:
        if len(entry["keypoints"]) != 3 * len(names) or entry["image_id"] not in place:
            raise InputError(
                f"annotation {entry.get('id')} needs a listed image and {len(names)} points"
            )
    # An empty row for each image keeps those without annotations.
    image = np.array([*range(len(images)), *(place[entry["image_id"]] for entry in entries)], int)
    data = np.full((len(image), 3, len(names)), np.nan)
    annotated = data[len(images) :]
    for row, entry in zip(annotated, entries, strict=True):
        row.T.flat = entry["keypoints"]
        row[0, ~(row[2] > 0)] = np.nan
        row[2] = entry.get("keypoint_scores", row[2] if is_results else 1)
    records = Records("COCO", image, points=data[:, :2], keypoints=names, confidence=data[:, 2])
    records.rank = np.arange(len(image)) >= len(images)
    if entries and all("score" in entry for entry in entries):
        records.face_confidence = np.r_[[np.nan] * len(images), [e["score"] for e in entries]]
    _arrange(records, images, entries, content.get("tracks", []))
    return to_tracks(records, source)


def _from_results(results: list[Entry]) -> Entry:
    sizes = {entry["category_id"]: len(entry["keypoints"]) // 3 for entry in results}
    return {
        "annotations": results,
        "images": [{"id": id_} for id_ in sorted({entry["image_id"] for entry in results})],
        "categories": [
            {"id": id_, "name": id_, "keypoints": range(size)} for id_, size in sizes.items()
        ],
    }


def _category(source: Source, content: Entry) -> Entry:
    uses = Counter(entry["category_id"] for entry in content["annotations"])
    ranked = sorted(content["categories"], key=lambda category: -uses[category["id"]])
    named = {str(category["name"]): category for category in ranked if category.get("keypoints")}
    if source.part is not None or len(named) < 2:
        return named[source.choose(named, "categories with keypoints")]
    first, *others = named
    notice(source.path, f'read category "{first}"; --part (part=) picks {", ".join(others)}')
    return named[first]


def _arrange(
    records: Records, images: list[Entry], entries: list[Entry], named: list[Entry]
) -> None:
    """Settle each row's frame and individual; the rows for images come first."""
    image, empty = records.frame, np.zeros(len(images), int)
    frames = [entry.get("frame_id") for entry in images]
    one_video = len({entry.get("video_id") for entry in images}) == 1
    if is_film := one_video and None not in frames and len(set(frames)) == len(frames):
        records.frame = np.array(frames, dtype=float)[image]
        if all("time" in entry for entry in images):
            records.time = np.array([entry["time"] for entry in images], dtype=float)[image]
            records.listed_only = True
    else:
        records.pictures = [str(entry.get("file_name", entry["id"])) for entry in images]
    ids: list[Any] = [entry.get("track_id") for entry in entries]
    once_in_each = len(set(zip(ids, image[len(images) :], strict=True))) == len(ids)
    if None not in ids and (ids or named) and once_in_each:
        names = {id_: str(id_) for id_ in sorted(set(ids))}
        names = {track["id"]: str(track["name"]) for track in named} or names
        number = {id_: place for place, id_ in enumerate(names)}
        records.individual = np.r_[empty, [number[id_] for id_ in ids]].astype(int)
        records.individuals = list(names.values())
    elif is_film and records.points is not None:
        records.follow_faces(records.points)
    else:
        within, records.individuals = number_within(image[len(images) :])
        records.individual = np.r_[empty, within]


def write(tracks: xr.Dataset, path: Path) -> None:
    """An image for each frame, and an annotation for each face in it."""
    position = tracks["position"].values.transpose(0, 3, 2, 1).astype(float)
    seen = np.isfinite(position).all(axis=-1)
    frame, who = np.nonzero(seen.any(axis=-1))
    points, seen = position[frame, who], seen[frame, who]
    corner = np.fmin.reduce(points, axis=1)
    size = np.fmax.reduce(points, axis=1) - corner
    hidden = tracks["visibility"].values[frame, :, who] < 0.5 if "visibility" in tracks else 0
    triples = np.dstack([np.nan_to_num(points), (2 - hidden) * seen]).reshape(
        len(frame), 3 * seen.shape[1]
    )
    scores = np.nan_to_num(tracks["confidence"].values[frame, :, who])
    columns = {
        "image_id": frame + 1,
        "track_id": who + 1,
        "keypoints": triples,
        "keypoint_scores": scores,
        "score": np.nan_to_num(tracks["face_confidence"].values[frame, who]),
        "num_keypoints": seen.sum(axis=1),
        "bbox": np.c_[corner, size].round(2),
        "area": size.prod(axis=1).round(2),
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    names = tracks["individual"].values.tolist()
    content = {
        "images": _images(tracks),
        "tracks": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": [
            {"id": number, "category_id": 1, "iscrowd": 0, **dict(zip(columns, row, strict=True))}
            for number, row in enumerate(rows, 1)
        ],
        "categories": [_own_category(tracks)],
    }
    write_text(path, json.dumps(content, separators=(",", ":"), allow_nan=False))


def _images(tracks: xr.Dataset) -> list[Entry]:
    size = {side: int(tracks.attrs[side]) for side in ("width", "height") if side in tracks.attrs}
    if "picture" in tracks or (tracks.sizes["time"] == 1 and not is_video(Path(source_of(tracks)))):
        names = tracks["picture"].values.tolist() if "picture" in tracks else [source_of(tracks)]
        return [{"id": id_, "file_name": name, **size} for id_, name in enumerate(names, 1)]
    stem = Path(source_of(tracks)).stem
    moments = zip(tracks["frame"].values.tolist(), tracks["time"].values.tolist(), strict=True)
    return [
        {"id": id_, "file_name": f"{stem}_{frame:06}.png", **size, "frame_id": frame, "time": time}
        for id_, (frame, time) in enumerate(moments, 1)
    ]


def _own_category(tracks: xr.Dataset) -> Entry:
    names = tracks["keypoint"].values.tolist()
    scheme = parse_scheme(tracks.attrs["scheme"]) if "scheme" in tracks.attrs else None
    outlines = scheme.outlines if scheme and scheme.points == names else []
    links = [[a + 1, b + 1] for line in outlines for a, b in pairwise(line)]
    name = scheme.name if scheme else "face"
    return {"id": 1, "name": name, "keypoints": names, "skeleton": links}
