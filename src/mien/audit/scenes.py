"""The versions of each picture that a model is asked about."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from mien.audit import compositing
from mien.audit.cutouts import Cutouts
from mien.audit.data import Dataset, Item
from mien.audit.faces import face_crop
from mien.audit.pictures import load_picture, seeded
from mien.core.errors import InputError, UsageError
from mien.core.files import is_image, walk_files
from mien.media.frames import GREY, Image

ORIGINAL, REPEAT, PASTED_BACK = "original", "repeat", "pasted_back"
NO_BACKGROUND, BARS = "no_background", "bars"
BACKGROUND_ONLY, FACE_ONLY = "background_only", "face_only"
OTHER_CLASSES, _FROM = "other_classes", "from_"
CONTROLS = (REPEAT, PASTED_BACK)
_FIXED = (ORIGINAL, *CONTROLS, NO_BACKGROUND, BARS, BACKGROUND_ONLY, FACE_ONLY)


def swaps_background(scene: str) -> bool:
    """Whether the scene shows the whole dog, unhidden, on a background that is not its own."""
    return scene == NO_BACKGROUND or scene not in _FIXED


def scene_photos(folder: Path) -> dict[str, list[Path]]:
    """Photos by kind: a subfolder's name, or a loose file's name less its number."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: not a folder of scenes")
    kinds: dict[str, list[Path]] = {}
    for path in filter(is_image, walk_files(folder)):
        first, *rest = path.relative_to(folder).parts
        kind = (first if rest else re.sub(r"[\W\d_]+$", "", path.stem) or folder.name).lower()
        if kind in (*_FIXED, OTHER_CLASSES) or kind.startswith(_FROM):
            kind = f"photos_{kind}"
        kinds.setdefault(kind, []).append(path)
    if not kinds:
        raise InputError(f"{folder}: holds no pictures")
    return kinds


def choose_scenes(kinds: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """The scenes to show, in the report's order; always the original, and controls if needed."""
    known = [*_FIXED[:4], *kinds, OTHER_CLASSES, *_FIXED[4:]]
    if only is None:
        return [scene for scene in known if scene != OTHER_CLASSES or not kinds]
    wanted = {ORIGINAL, *(scene.lower() for scene in only)}
    if unknown := sorted(wanted - set(known)):
        raise UsageError(f'no scene "{unknown[0]}". Choose from: {", ".join(known)}')
    if any(map(swaps_background, wanted)):
        wanted |= set(CONTROLS)
    return [scene for scene in known if scene in wanted]


@dataclass(frozen=True)
class Stage:
    """Makes the scenes of one data set. The same seed always gives the same pixels."""

    dataset: Dataset
    scenes: Sequence[str]
    photos: dict[str, list[Path]]
    cutouts: Cutouts
    seed: int

    def names(self) -> list[str]:
        """The scenes, with one for each class in place of `other_classes`."""
        borrowed = [_FROM + label for label in self.dataset.classes]
        return [n for s in self.scenes for n in (borrowed if s == OTHER_CLASSES else [s])]

    def show(self, item: Item, only: Sequence[str] | None = None) -> Iterator[tuple[str, Image]]:
        """Each scene that can be made: some need a dog or a face to have been found."""
        picture = load_picture(item.path)
        find_mask = cache(partial(self.cutouts.mask, picture))
        for scene in only or self.names():
            random = seeded(self.seed, item.name, scene)
            if scene in (ORIGINAL, REPEAT):
                yield scene, picture
            elif scene == BARS:
                yield scene, compositing.draw_bars(picture, random)
            elif scene == FACE_ONLY:
                if (face := face_crop(picture)) is not None:
                    yield scene, face
            elif scene == BACKGROUND_ONLY:
                if len(boxes := self.cutouts.boxes(picture)):
                    yield scene, compositing.blank(picture, boxes)
            elif (mask := find_mask()) is not None:
                if scene == PASTED_BACK:
                    background: Image | None = compositing.empty(picture, mask)
                else:
                    background = self._background(scene, item, picture, random)
                if background is not None:
                    # One placement for all of a dog's scenes, so that only the background differs.
                    placement = seeded(self.seed, item.name)
                    yield scene, compositing.paste(picture, mask, background, placement)

    @cached_property
    def _scene_photo(self) -> Callable[[Path], Image]:
        return lru_cache(maxsize=128)(load_picture)

    def _background(
        self, scene: str, item: Item, picture: Image, random: np.random.Generator
    ) -> Image | None:
        if scene == NO_BACKGROUND:
            return np.full_like(picture, GREY)
        if scene in self.photos:
            photos = self.photos[scene]
            photo = self._scene_photo(photos[random.integers(len(photos))])
            return compositing.fill(photo, picture, random)
        label = scene.removeprefix(_FROM)
        donors = [other for other in self.dataset.items if other.label == label != item.label]
        for index in random.permutation(len(donors)):
            photo = load_picture(donors[index].path)
            if (mask := self.cutouts.mask(photo)) is not None:
                return compositing.fill(compositing.empty(photo, mask), picture, random)
        return None
