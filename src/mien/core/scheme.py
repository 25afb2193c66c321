"""What the points mean. No code outside a scheme knows a landmark's index."""

import json
import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.files import read_text


@dataclass(frozen=True)
class Measure:
    """A distance on the face, averaged over `pairs` of points, in the head's own frame."""

    pairs: list[tuple[int, int]]
    along: str  # "distance", or the direction in which first-to-second counts as positive
    description: str
    # Where the model gives the state that is named, it decides when the length is 0.
    zero_if: str = ""
    zero_unless: str = ""


@dataclass(frozen=True, eq=False)
class Scheme:
    """Names, regions and roles of a set of facial points. Left and right are the subject's own."""

    name: str
    points: list[str]
    eye_corners: tuple[int, int]  # outer corners, right then left; their distance is the IOD
    mirror: list[int]  # each point's counterpart on the other side, or itself
    regions: dict[str, list[int]]  # starts with "face", which is every point
    loose: list[str]  # regions that the head flings about, which E_face leaves out: the ears
    silhouette: list[str]  # regions whose points border on the background
    jaw: list[int]  # points just below the line of the lips
    stable: list[int]  # D subtracts their centroid
    rigid: list[int]  # E fits the head on them
    sliding: list[int]  # rigid points that follow the outline, so the pose is fitted without them
    outlines: list[list[int]]
    lids: list[tuple[int, int]]  # upper, lower
    measures: dict[str, Measure]
    # (point, xyz) in IOD, seen from the front: x to the picture's right, y down, z away.
    shape: NDArray[np.float64] | None
    text: str = field(repr=False)  # the TOML source, which track files carry

    @property
    def has_sides(self) -> bool:
        """Whether its points have mirror pairs, so that a mirror image can be labelled."""
        right, left = self.eye_corners
        return self.mirror[right] == left

    def iod(self, points: NDArray[np.floating]) -> NDArray[np.floating]:
        """Inter-ocular distance of (..., point, xy) coordinates."""
        right, left = self.eye_corners
        return np.linalg.norm(points[..., left, :] - points[..., right, :], axis=-1)


BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("schemes").glob("*.toml"))}
DIRECTIONS = ("distance", "up", "down", "outward", "inward")
_EARS = re.compile(r"(?<![a-z])ears?(?![a-z])", re.IGNORECASE)
_MEASURE_TEXTS = ("description", "zero_if", "zero_unless")
_KEYS = {
    *("name", "points", "eye_corners", "mirror", "regions", "stable", "rigid"),
    *("outlines", "lids", "measures", "shape", "loose", "silhouette", "jaw", "sliding"),
}


def load_scheme(source: "str | Path | Scheme") -> Scheme:
    """What a set of facial points means: their names, regions and roles.

    Args:
        source: The name of a built-in scheme ("dog", "cat" or "human"), or a TOML file.

    Returns:
        The scheme. Its regions and roles are indices into its `points`.

    Examples:
        >>> dog = load_scheme("dog")
        >>> len(dog.points), dog.loose
        (46, ['left_ear', 'right_ear'])
    """
    if isinstance(source, Scheme):
        return source
    if str(source).lower() in BUILT_IN:
        return _built_in(str(source).lower())
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{source}: no such scheme; give a TOML file or {', '.join(BUILT_IN)}")
    return parse_scheme(read_text(path), origin=str(source))


@lru_cache
def _built_in(name: str) -> Scheme:
    return parse_scheme(BUILT_IN[name].read_text(encoding="utf-8"), origin=name)


def parse_scheme(text: str, *, origin: str = "scheme") -> Scheme:
    """Build a scheme from TOML text; `origin` names it in errors."""
    try:
        return _parsed(text)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{origin}: not a valid scheme: {error}") from error


@lru_cache(maxsize=32)
def _parsed(text: str) -> Scheme:
    """Cached by the text alone, which all of a study's track files share."""
    return _SchemeParser(tomllib.loads(text)).build(text)


def scheme_template(points: Sequence[str]) -> str:
    """The text of a scheme file for these points, for the user to finish."""
    names = json.dumps(list(points), ensure_ascii=False)
    return (
        f'name = "my_scheme"\npoints = {names}\n'
        '# The outer eye corners, the subject\'s right first.\neye_corners = ["?", "?"]\n'
        f"# Keep only points that are fixed to the skull (two at least).\nrigid = {names}\n\n"
        f"[regions]\n# One line for each region that should get its own figure.\n# ears = {names}\n"
    )


class _SchemeParser:
    """Resolves names to indices, collecting every problem for one message."""

    def __init__(self, table: dict[str, Any]) -> None:
        self.table = table
        self.points = [str(name) for name in table.get("points", [])]
        self.index = {name.strip().casefold(): i for i, name in enumerate(self.points)}
        self.problems = [f'unknown key "{key}"' for key in table if key not in _KEYS]
        if len(self.index) < max(2, len(self.points)):
            self.problems.append("points must list two or more names, each once")

    def indices(self, where: str, names: Sequence[str], least: int = 1) -> list[int]:
        keys = [str(name).strip().casefold() for name in names]
        self.problems += [
            f'{where}: "{name}" is not among the points'
            for name, key in zip(names, keys, strict=True)
            if key not in self.index
        ]
        if len(set(keys)) < least:
            self.problems.append(f"{where} needs {least} or more different points")
        return [self.index.get(key, 0) for key in keys]

    def pairs(self, where: str, rows: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
        resolved = [self.indices(where, row, 2) for row in rows]
        self.problems += [f"{where} takes two points, not {len(r)}" for r in resolved if len(r) > 2]
        return [(row[0], row[1]) for row in resolved if len(row) == 2]

    def region_names(self, key: str, regions: Collection[str], default: list[str]) -> list[str]:
        names = [str(name) for name in self.table.get(key, default)]
        self.problems += [f'{key}: "{name}" is no region' for name in names if name not in regions]
        return names

    def mirror(self) -> list[int]:
        other = {"left": "right", "right": "left"}
        mirror = [
            self.index.get(re.sub("left|right", lambda side: other[side[0]], key), i)
            for key, i in self.index.items()
        ]
        for first, second in self.pairs("mirror", self.table.get("mirror", [])):
            mirror[first], mirror[second] = second, first
        return mirror

    def measure(self, name: str, entry: dict[str, Any]) -> Measure:
        along = entry.get("along", "distance")
        if along not in DIRECTIONS:
            self.problems.append(f"measure {name}: along must be one of {', '.join(DIRECTIONS)}")
        if not entry.get("pairs"):
            self.problems.append(f"measure {name} needs pairs of points")
        pairs = self.pairs(f"measure {name}", entry.get("pairs", []))
        return Measure(pairs, along, *(str(entry.get(key, "")) for key in _MEASURE_TEXTS))

    def build(self, text: str) -> Scheme:
        table = self.table
        eye_corners = self.pairs("eye_corners", [table.get("eye_corners", [])])
        rigid = self.indices("rigid", table.get("rigid", table.get("stable", [])), 2)
        sliding = self.indices("sliding", table.get("sliding", []), 0)
        if sliding and len({*rigid} - {*sliding}) < 2:
            self.problems.append("sliding must leave two or more of the rigid points")
        regions = {"face": list(range(len(self.points)))}
        for name, members in table.get("regions", {}).items():
            regions[name] = self.indices(f"region {name}", members)
        ears = [name for name in regions if _EARS.search(name)]
        loose = self.region_names("loose", regions, ears)
        shape = np.array(table["shape"], dtype=float) if "shape" in table else None
        if shape is not None and shape.shape != (len(self.points), 3):
            self.problems.append("shape needs one row of x, y, z for each point")
        scheme = Scheme(
            name=str(table.get("name", "custom")),
            points=self.points,
            eye_corners=eye_corners[0] if eye_corners else (0, 0),
            mirror=self.mirror(),
            regions=regions,
            loose=loose,
            jaw=self.indices("jaw", table.get("jaw", []), 0),
            silhouette=self.region_names("silhouette", regions, loose),
            stable=self.indices("stable", table["stable"]) if "stable" in table else rigid,
            rigid=rigid,
            sliding=sliding,
            outlines=[self.indices("outlines", line) for line in table.get("outlines", [])],
            lids=self.pairs("lids", table.get("lids", [])),
            measures={k: self.measure(k, v) for k, v in table.get("measures", {}).items()},
            shape=shape,
            text=text,
        )
        if self.problems:
            raise InputError("; ".join(dict.fromkeys(self.problems)))
        return scheme
