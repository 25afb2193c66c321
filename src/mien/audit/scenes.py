"""The versions of each picture that a model is asked about."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from mien.audit.data import Dataset, Item
from mien.audit.dogs import Cutouts, face_crop
from mien.audit.pictures import Mask, draw_bars, empty, fill, load_picture, paste, seeded
from mien.core.errors import InputError, UsageError
from mien.core.files import is_image, walk_files
from mien.media.frames import GREY, Frame, Image

ORIGINAL, REPEAT, PASTED_BACK = "original", "repeat", "pasted_back"
NO_BACKGROUND, BARS = "no_background", "bars"
BACKGROUND_ONLY, FACE_ONLY = "background_only", "face_only"
OTHER_CLASSES, _FROM = "other_classes", "from_"
CONTROLS = (REPEAT, PASTED_BACK)
NEED_NO_CUTOUT = (ORIGINAL, REPEAT, BARS, FACE_ONLY)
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


@dataclass(frozen=True, eq=False)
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
            if (made := self._make(scene, item, picture, find_mask)) is not None:
                yield scene, made

    def picture(self, item: Item, scene: str) -> Image:
        """One scene that `show` gave."""
        return dict(self.show(item, [scene]))[scene]

    def _make(
        self, scene: str, item: Item, picture: Image, find_mask: Callable[[], Mask | None]
    ) -> Image | None:
        if scene in (ORIGINAL, REPEAT):
            return picture
        if scene == BARS:
            return draw_bars(picture, seeded(self.seed, item.lot, scene))
        if scene == FACE_ONLY:
            return face_crop(Frame.from_rgb(picture))
        if scene == BACKGROUND_ONLY:
            return self.cutouts.blanked(picture)
        if (mask := find_mask()) is None:
            return None
        behind = self._behind(scene, item, picture, mask)
        # One placement for all of a dog's scenes, so that only the background differs.
        placement = seeded(self.seed, item.lot)
        return None if behind is None else paste(picture, mask, behind, placement)

    @cached_property
    def _scene_photo(self) -> Callable[[Path], Image]:
        return lru_cache(maxsize=128)(load_picture)

    def _behind(self, scene: str, item: Item, picture: Image, mask: Mask) -> Image | None:
        random = seeded(self.seed, item.lot, scene)
        if scene == PASTED_BACK:
            return empty(picture, mask)
        if scene == NO_BACKGROUND:
            return np.full_like(picture, GREY)
        if scene in self.photos:
            photos = self.photos[scene]
            photo = self._scene_photo(photos[random.integers(len(photos))])
            return fill(photo, picture, random)
        label = scene.removeprefix(_FROM)
        donors = [other for other in self.dataset.items if other.label == label != item.label]
        for index in random.permutation(len(donors)):
            photo = load_picture(donors[index].path)
            if (donor := self.cutouts.mask(photo)) is not None:
                return fill(empty(photo, donor), picture, random)
        return None
