"""Find dogs with DETR and outline them with SAM, at sizes that suit a laptop."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.audit.hub import local_library, network, normalised
from mien.audit.pictures import resize
from mien.media.frames import Image

Boxes = NDArray[np.float64]  # (dog, 4): left, top, right, bottom in pixels
Mask = NDArray[np.bool_]

DETR, DETR_SIDE = "facebook/detr-resnet-50", 320
SAM, SAM_SIDE = "facebook/sam-vit-base", 448  # 2 x 2 of SAM's attention windows: no padding
_PATCH = 16
_SURE = 0.7
# What DETR calls a dog that it does not recognise.
_LOOKALIKES = ("dog", "cat", "bear", "teddy bear", "sheep", "cow", "horse")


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
        with local_library("torch").inference_mode():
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
        torch, (height, width) = local_library("torch"), picture.shape[:2]
        corners = seen.new_tensor(box * SAM_SIDE / (width, height, width, height))
        centre = corners.view(1, 1, 2, 2).mean(2, keepdim=True) if point_at_centre else None
        with torch.inference_mode():
            found = self._sam(
                image_embeddings=seen,
                input_boxes=corners[None, None],
                input_points=centre,
                multimask_output=False,
            )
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
        encoder.pos_embed = torch.nn.Parameter(places.permute(0, 2, 3, 1))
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
    outlines, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    areas = [cv2.contourArea(outline) for outline in outlines]
    kept = [each for each, area in zip(outlines, areas, strict=True) if area > 0.05 * max(areas)]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), kept, -1, 1, cv2.FILLED) > 0
