"""The faces that the action units learn from, each seen in several ways.

unit_labels.csv has a row for each face that a model labelled by eye from contact sheets:

    source, item      the data set, and the file or FER+'s row
    x, y, side, roll  the face's window; FER2013's images are first enlarged by ENLARGED
    draw              "random" or "all" of a set; "picked" as rare or uncertain by an earlier fit
    split             "train"; "validation", drawn at random; or "pose", two Pointing'04 people
    present           the numbers of the units that are plain to see
    unsure            of those that show a trace, or may be the person's resting shape
    covered           whichever of brows, eyes and mouth cannot be seen
"""

import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from mien.media.frames import GREY, Frame, Image, cut
from mien.media.images import read_image
from mien.media.windows import Window
from mien.models.assembly import load_model
from mien.models.human.unit_cues import unit_cues
from mien.models.human.units import PARTS
from mien.simulate.spoiling import Rng, degrade
from recipes.human.common import DATA, HUMAN
from recipes.human.ferplus import SIDE, read_ferplus

LABELS = Path(__file__).with_name("unit_labels.csv")
ENLARGED = 4
FER_WINDOW = Window(95.5, 114, 156)
CANVAS, FACE = 288, 160  # pixels: a view, and the face's window in its middle
MIDDLE = Window((CANVAS - 1) / 2, (CANVAS - 1) / 2, FACE)
# The vertices that a cover of each part hides.
HIDDEN = {
    "brows": [70, 105, 107, 55, 285, 336, 334, 300, 151],
    "eyes": [33, 159, 145, 133, 362, 386, 374, 263],
    "mouth": [61, 0, 291, 17],
}


def read_labels() -> pd.DataFrame:
    return pd.read_csv(LABELS, dtype={"item": str, "present": str, "unsure": str}).fillna("")


@cache
def ferplus():
    """Training and PublicTest, which follows it, by row of labels.csv."""
    table, splits = pd.read_csv(HUMAN / "ferplus/labels.csv"), read_ferplus(HUMAN / "ferplus")
    public = table.index[(table.Usage == "PublicTest") & (table.dup_of_train == 0)]
    images = dict(enumerate(splits["Training"].images))
    return images | dict(zip(public, splits["PublicTest"].images, strict=True)), splits["Training"]


def picture(source: str, item: str, lfpw: Path) -> Image:
    if source != "ferplus":
        return read_image((lfpw if source == "lfpw" else HUMAN / source) / item)
    grey = ferplus()[0][int(item)]
    large = cv2.resize(grey, None, fx=ENLARGED, fy=ENLARGED, interpolation=cv2.INTER_CUBIC)
    return cv2.cvtColor(large, cv2.COLOR_GRAY2RGB)


@cache
def _scenes():
    paths = sorted((DATA / "scenes").glob("*/*[02468].jpg"))  # odd numbers are for testing
    return [cv2.resize(read_image(path), (CANVAS, CANVAS)) for path in paths]


def like_a_photo(view: Image, rng: Rng) -> Image:
    """A FER2013 face sharpened and tinted as skin, with grain."""
    soft = cv2.GaussianBlur(view, (0, 0), 3)
    sharp = cv2.addWeighted(view, 1 + (gain := rng.uniform(0, 1)), soft, -gain, 0)
    powers = 1 + np.array([-0.2, 0.1, 0.3]) * rng.uniform(0.5, 1.6) + rng.normal(0, 0.03, 3)
    curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** powers * (1, 0.93, 0.88)
    grain = rng.standard_normal((CANVAS, CANVAS, 1), np.float32) * rng.uniform(0, 5)
    return (cv2.LUT(sharp, curves.astype(np.uint8)) + grain).clip(0, 255).astype(np.uint8)


def like_ferplus(view: Image, rng: Rng) -> Image:
    """A sharp photo as FER2013 would have it: small, grey, and cut close."""
    side = int(FACE * rng.uniform(1.05, 1.3))
    left, top = (CANVAS - side) // 2, (CANVAS - side) // 2 - rng.integers(5, 20)
    box, result = np.s_[top : top + side, left : left + side], np.full_like(view, GREY)
    grey = cv2.cvtColor(view[box], cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    result[box] = cv2.resize(small, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]
    return result


def cover(view: Image, mesh: np.ndarray, part: str, rng: Rng) -> Image:
    """The view with a part behind something plain, skin-coloured or patterned, or dark glasses."""
    points, mask = mesh[HIDDEN[part], :2], np.zeros(view.shape[:2], np.uint8)
    glasses = part == "eyes" and rng.random() < 0.5
    if glasses:
        axes = (FACE * rng.uniform((0.16, 0.1), (0.21, 0.16))).astype(int).tolist()
        for eye in points.reshape(2, -1, 2).mean(1):
            cv2.ellipse(mask, np.add(eye, (0, 3)).astype(int).tolist(), axes, 0, 0, 360, 255, -1)
    else:
        # Hats and hair come from above, masks and hands from below, blindfolds from the sides.
        away = {"brows": (0, -0.5), "eyes": (rng.uniform(-0.5, 0.5), 0), "mouth": (0, 0.4)}[part]
        reach = away * rng.random(1) + rng.uniform(-0.3, 0.3, (len(points), 1)) * (1, 0)
        far = points + FACE * reach
        hull = cv2.convexHull(np.vstack([points, far]).astype(np.int32))
        rim = rng.uniform(*{"brows": (0.05, 0.09), "eyes": (0.1, 0.2), "mouth": (0.1, 0.4)}[part])
        cv2.fillPoly(mask, [hull], 255)
        cv2.polylines(mask, [hull], True, 255, int(rim * FACE))
    skin = view[tuple(mesh[197, 1::-1].astype(int).clip(0, CANVAS - 1))] * rng.uniform(0.8, 1.1)
    colours = [skin, rng.uniform(0, 255) + rng.normal(0, 25, 3), np.full(3, rng.uniform(0, 45))]
    plain = colours[2 if glasses else rng.integers(3)]
    pattern = rng.uniform(0, 0.15) if glasses else rng.random() ** 2
    stuff = (1 - pattern) * plain + pattern * _scenes()[rng.integers(len(_scenes()))]
    share = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.6, 2)).astype(np.float32) / 255
    return cv2.blendLinear(stuff.clip(0, 255).astype(np.uint8), view, share, 1 - share)


def views(image: Image, window: Window, small: bool, count: int, rng: Rng) -> Iterator[dict]:
    """Cues of the face as it is, then mirrored, moved, spoiled, and in every fourth view covered.

    Most strong expressions are FER2013's. So that smallness and greyness do not pass for one, each
    kind of picture is also made to look like the other.
    """
    model, mesh = _model(), None
    for number in range(count):
        matrix, part = window.matrix(FACE), ""
        matrix[:, 2] -= matrix[:, :2].sum(1) * (CANVAS - FACE) / 2
        disguised = number > 0 and rng.random() < (0.7 if small else 0.35)
        view = cut(image, matrix, (CANVAS, CANVAS))
        if disguised and small:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            whole = cv2.warpAffine(image, matrix, view.shape[:2], None, flags, cv2.BORDER_REPLICATE)
            view = like_a_photo(whole, rng)
        if number % 4 == 3:
            part = rng.choice(PARTS, p=(0.2, 0.4, 0.4))
            view = cover(view, mesh, part, rng)
        if disguised and not small:
            view = like_ferplus(view, rng)
        dx, dy, zoom, roll = rng.normal(0, (0.02, 0.02, 0.035, 0.04)) * (number > 0)
        looked = Window(MIDDLE.x + FACE * dx, MIDDLE.y + FACE * dy, FACE * np.exp(zoom), roll)
        if number:
            view = np.ascontiguousarray(degrade(view, rng)[:, :: rng.choice((1, -1))])
        frame = Frame.from_rgb(view)
        face = model.landmarker(frame, looked)
        mesh = mesh if number else face.extra["mesh"]
        cues = unit_cues(face, model.describe(frame, face)["blendshapes"])
        yield {
            "cues": cues.astype(np.float16),
            "covered": [each == part for each in PARTS],
            "presence": face.presence,
        }


@cache
def _model():
    return load_model(species="human", unit_model="off", emotion_model="off")


def unlabelled(labels: pd.DataFrame, count: int) -> pd.DataFrame:
    """Rows like the labels' for other faces of FER+'s training split, rare expressions first."""
    votes = ferplus()[1].votes
    rarity = votes[:, :-1] @ votes[:, :-1].mean(0) ** -0.7
    order = np.argsort(-(np.random.default_rng(0).random(len(votes)) ** (1 / (rarity + 1e-3))))
    faces = pd.DataFrame({"source": "ferplus", "item": order[:count].astype(str)})
    return faces[~faces.item.isin(labels.item)].assign(
        split="unlabelled", present="", unsure="", covered=""
    )


def gather(faces: pd.DataFrame, count: int, lfpw: Path, work: Path) -> dict[str, np.ndarray]:
    """`count` views of each face, as (face, view, ...) arrays. They are kept in `work`."""
    gathered = []
    for face in faces.itertuples():
        name = f"{face.source}_{Path(face.item).stem}_{count}.npz"
        if not (work / name).exists():
            image = picture(face.source, face.item, lfpw)
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            if face.split == "unlabelled":
                window = _model().landmarker(Frame.from_rgb(image), FER_WINDOW).next_window
            else:
                window = Window(face.x, face.y, face.side, face.roll)
            seen = list(views(image, window, face.source == "ferplus", count, rng))
            np.savez(work / name, **{key: [view[key] for view in seen] for key in seen[0]})
        with np.load(work / name) as arrays:
            gathered.append(dict(arrays))
    return {key: np.array([each[key] for each in gathered]) for key in gathered[0]}
