"""Where the dog is: boxes from DETR, outlines from SAM, and faces from mien's own model."""

import heapq
import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from mien.audit.pictures import (
    LONGEST_SIDE,
    Boxes,
    Mask,
    blank,
    digest,
    encode,
    picture_digest,
    resize,
    seeded,
)
from mien.core.errors import MienError, require
from mien.core.files import write_bytes, write_text
from mien.media.frames import Frame, Image
from mien.media.images import read_image
from mien.media.video import read_frames
from mien.media.windows import window_around
from mien.models.assembly import load_model
from mien.models.interfaces import Face, Model
from mien.models.options import TrackingOptions
from mien.tracking.tracker import find_faces

DETR, DETR_SIDE = "facebook/detr-resnet-50", 320
SAM, SAM_SIDE = "facebook/sam-vit-base", 448  # 2 x 2 of SAM's attention windows: no padding
_PATCH = 16
_SURE = 0.7
# What DETR calls a dog that it does not recognise.
_LOOKALIKES = ("dog", "cat", "bear", "teddy bear", "sheep", "cow", "horse")

_SMALLEST_DOG = 0.003  # of the picture; a smaller mask is a failed one

_SEARCH_RATE = 4  # frames a second; nearer ones are almost the same picture


def local_library(name: str) -> Any:
    """PyTorch or transformers."""
    return require(name, extra="audit-local")


def pretrained(kind: str, name: str, **options: Any) -> Any:
    """`transformers.<kind>.from_pretrained(name, **options)`; never runs a repository's code."""
    local_library("torch")
    loader = getattr(local_library("transformers"), kind)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise MienError(f"{name}: cannot be loaded: {cause}") from error


def network(kind: str, name: str, device: str) -> Any:
    """A network ready to run. CPUs are slow in half precision, so they get float32."""
    if device == "cuda" and not local_library("torch").cuda.is_available():
        raise MienError("PyTorch finds no CUDA device; leave out --device cuda")
    loaded = pretrained(kind, name, dtype="float32" if device == "cpu" else "auto")
    return loaded.to(device).eval().requires_grad_(False)


def normalised(picture: Any, device: str) -> Any:
    """A batch of one picture, scaled as networks trained on ImageNet expect."""
    scaled = (picture / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return local_library("torch").from_numpy(scaled).float().permute(2, 0, 1)[None].to(device)


class Segmenter:
    """Networks load on first use, so an audit whose masks are cached never loads them."""

    name = f"{DETR}@{DETR_SIDE} {SAM}@{SAM_SIDE}"

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def boxes(self, picture: Image) -> Boxes:
        """A box for every dog; none if there is no animal."""
        height, width = picture.shape[:2]
        scale = DETR_SIDE / np.sqrt(height * width)
        pixels = normalised(resize(picture, width * scale, height * scale), self.device)
        found = self._detr(pixel_values=pixels)
        chances = found.logits[0].softmax(-1).cpu().numpy()
        numbers = self._detr.config.label2id
        dogs = chances[:, numbers["dog"]] > _SURE
        if not dogs.any():
            animal = chances[:, [numbers[name] for name in _LOOKALIKES]].sum(1)
            dogs = (animal == animal.max()) & (animal > 0.5)
        centres, sizes = np.split(found.pred_boxes[0].cpu().numpy()[dogs].astype(float), 2, axis=1)
        corners = np.c_[centres - sizes / 2, centres + sizes / 2].clip(0, 1)
        return corners * (width, height, width, height)

    def mask(self, picture: Image, boxes: Boxes) -> Mask:
        """The pixels of the dogs in the boxes."""
        # Stretched, not padded: at this size every patch is needed for the dog.
        pixels = normalised(resize(picture, SAM_SIDE, SAM_SIDE), self.device)
        seen = self._sam.get_image_embeddings(pixels)
        masks = []
        for box in boxes:
            mask = self._outline(seen, box, picture, point_at_centre=False)
            if misses_close_up(mask, box):
                mask = self._outline(seen, box, picture, point_at_centre=True)
            masks.append(mask & (not misses_close_up(mask, box)))
        return np.any(masks, axis=0)

    def _outline(self, seen: Any, box: Boxes, picture: Image, *, point_at_centre: bool) -> Mask:
        height, width = picture.shape[:2]
        corners = seen.new_tensor(box * SAM_SIDE / (width, height, width, height))
        centre = corners.view(1, 1, 2, 2).mean(2, keepdim=True) if point_at_centre else None
        hints = {"input_boxes": corners[None, None], "input_points": centre}
        found = self._sam(image_embeddings=seen, **hints, multimask_output=False)
        return _solid(cv2.resize(found.pred_masks[0, 0, 0].cpu().numpy(), (width, height)) > 0)

    @cached_property
    def _detr(self) -> Any:
        log = local_library("transformers").logging
        level = log.get_verbosity()
        log.set_verbosity_error()  # its file has unused counters, which draw an alarming report
        try:
            return network("DetrForObjectDetection", DETR, self.device).float()
        finally:
            log.set_verbosity(level)

    @cached_property
    def _sam(self) -> Any:
        sam, torch = network("SamModel", SAM, self.device).float(), local_library("torch")
        grid, encoder = SAM_SIDE // _PATCH, sam.vision_encoder
        places = torch.nn.functional.interpolate(
            encoder.pos_embed.permute(0, 3, 1, 2), (grid, grid), mode="bicubic", antialias=True
        )
        encoder.pos_embed = torch.nn.Parameter(places.permute(0, 2, 3, 1), requires_grad=False)
        encoder.patch_embed.image_size = (SAM_SIDE, SAM_SIDE)
        sam.config.prompt_encoder_config.image_embedding_size = grid
        sam.prompt_encoder.image_embedding_size = (grid, grid)
        sam.prompt_encoder.input_image_size = SAM_SIDE
        return sam


def misses_close_up(mask: Mask, box: Boxes) -> bool:
    """Given a box that fills the picture, SAM sometimes outlines all but the dog."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    rows = slice(int(top + height / 4), int(bottom - height / 4) + 1)
    columns = slice(int(left + width / 4), int(right - width / 4) + 1)
    return bool(width * height > 0.6 * mask.size and mask[rows, columns].mean() < 0.5)


def _solid(mask: Mask) -> Mask:
    """Drop specks and fill holes: SAM tends to leave out eyes, tongues and collars."""
    outlines, _ = cv2.findContours(np.uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(outline) for outline in outlines]
    kept = [each for each, area in zip(outlines, areas, strict=True) if area > 0.05 * max(areas)]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), kept, -1, 1, cv2.FILLED) > 0


class DogFinder(Protocol):
    """What `Audit(finder=...)` takes: any object with these three members.

    Pictures are uint8 (row, column, RGB). Boxes and masks are cached under `name`, so change it
    whenever they would change.

    Examples:
        >>> class Middle(DogFinder):
        ...     name = "the middle third"
        ...     def boxes(self, picture):
        ...         return np.array([[1, 1, 2, 2]]) * np.tile(picture.shape[1::-1], 2) / 3
        ...     def mask(self, picture, boxes):
        ...         return (blank(picture * 0, boxes) > 0).all(2)
        >>> Middle().boxes(np.zeros((30, 60, 3), np.uint8)).tolist()
        [[20.0, 10.0, 40.0, 20.0]]
    """

    name: str

    def boxes(self, picture: Image) -> Boxes:
        """(dog, 4): left, top, right, bottom in pixels."""

    def mask(self, picture: Image, boxes: Boxes) -> Mask:
        """(row, column): true on the dogs."""


class Cutouts:
    """A finder's boxes and masks, cached by the picture's content."""

    def __init__(self, finder: DogFinder, folder: Path) -> None:
        self.finder, self.folder = finder, folder

    def boxes(self, picture: Image) -> Boxes:
        """A box for each dog."""
        if not (path := self._path(picture, ".json")).exists():
            write_text(path, json.dumps(self.finder.boxes(picture).round(1).tolist()))
        return np.reshape(json.loads(path.read_bytes()), (-1, 4))

    def blanked(self, picture: Image) -> Image | None:
        """The picture with every dog's box grey, or None if no dog was found."""
        return blank(picture, boxes) if len(boxes := self.boxes(picture)) else None

    def mask(self, picture: Image) -> Mask | None:
        """The dogs' pixels, or None if no dog was found."""
        if not len(boxes := self.boxes(picture)):
            return None
        if not (path := self._path(picture, ".png")).exists():
            write_bytes(path, encode(self.finder.mask(picture, boxes).astype("u1") * 255, "PNG"))
        mask = read_image(path)[..., 0] > 127
        return mask if mask.mean() >= _SMALLEST_DOG else None

    def _path(self, picture: Image, suffix: str) -> Path:
        return self.folder / (digest(self.finder.name, picture_digest(picture)) + suffix)


@cache
def dog_model() -> Model:
    """The bundled model."""
    return load_model(TrackingOptions())


def largest_face(frame: Frame) -> Face | None:
    """The face that fills most of the frame."""
    return max(find_faces(frame, dog_model()), key=lambda face: face.window.side, default=None)


def face_crop(frame: Frame) -> Image | None:
    """A square around the largest face, ears included."""
    if (face := largest_face(frame)) is None:
        return None
    window = window_around(face.points, dog_model().scheme, margin=1.1, roll=0.0)
    size = int(np.clip(window.side, 224, LONGEST_SIDE))
    return frame.view(window.matrix(size), (size, size))


def video_faces(path: Path, name: str, count: int, seed: int, store: Path) -> dict[int, Path]:
    """Crops of up to `count` random frames that show a face, as files, by frame number."""
    stat = path.stat()
    folder = store / digest(name, stat.st_size, stat.st_mtime_ns, count, seed, dog_model().hash)
    listing = folder / "frames.txt"
    if not listing.exists():
        crops = _sample_crops(path, count, seeded(seed, name))
        for index, crop in crops.items():
            write_bytes(folder / f"{index}.png", encode(crop, "PNG"))
        write_text(listing, " ".join(map(str, sorted(crops))))
    return {int(index): folder / f"{index}.png" for index in listing.read_text().split()}


def _sample_crops(path: Path, count: int, random: np.random.Generator) -> dict[int, Image]:
    """Every frame draws a lot; faces are sought only in those whose lot could still win."""
    kept: dict[float, tuple[int, Image]] = {}
    for frame in read_frames(path, rate=_SEARCH_RATE):
        lot = random.random()
        could_win = frame.planes and (len(kept) < count or lot < max(kept))
        if could_win and (crop := face_crop(frame)) is not None:
            kept = dict(heapq.nsmallest(count, {**kept, lot: (frame.index, crop)}.items()))
    return dict(kept.values())
