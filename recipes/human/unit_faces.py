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

from mien.media.frames import Frame, Image, cut
from mien.media.images import read_image
from mien.media.windows import Window
from mien.models.assembly import load_model
from mien.models.human.unit_cues import unit_cues
from mien.models.human.units import PARTS
from mien.simulate.spoiling import Rng, degrade
from recipes.human.common import HUMAN
from recipes.human.ferplus import read_ferplus
from recipes.human.unit_disguises import (
    CANVAS,
    FACE,
    MIDDLE,
    cover,
    hand_on_mouth,
    like_a_photo,
    like_ferplus,
    shut_eyes,
)

LABELS = Path(__file__).with_name("unit_labels.csv")
ENLARGED = 4
FER_WINDOW = Window(95.5, 114, 156)
ALTERATIONS = {"shut": shut_eyes, "hand": hand_on_mouth}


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


def _to_canvas(window: Window) -> np.ndarray:
    return window._replace(side=window.side * CANVAS / FACE).matrix(CANVAS)


def views(image: Image, window: Window, small: bool, count: int, rng: Rng) -> Iterator[dict]:
    """Cues of the face as it is, then mirrored, moved, spoiled, and in every fourth view covered.

    Most strong expressions are FER2013's. So that smallness and greyness do not pass for one, each
    kind of picture is also made to look like the other.
    """
    model, mesh = _model(), None
    for number in range(count):
        matrix, part = _to_canvas(window), ""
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


def altered(training: pd.DataFrame) -> pd.DataFrame:
    """Rows for the sharp faces once more with shut eyes, and with a hand on the mouth.

    Nearly all real examples of either are FER2013's, and distressed.
    """
    sharp = training[training.source.isin(["lfpw", "london"]) & (training.covered == "")]
    present = sharp.present.str.replace(r"\b(5|43)\b", "", regex=True) + " 43"
    unsure = sharp.unsure.str.replace(r"\b(5|43)\b", "", regex=True)
    shut = sharp.assign(split="shut", present=present, unsure=unsure)
    return pd.concat([shut, sharp.assign(split="hand", covered="mouth")])


def gather(faces: pd.DataFrame, count: int, lfpw: Path, work: Path) -> dict[str, np.ndarray]:
    """`count` views of each face, as (face, view, ...) arrays. They are kept in `work`."""
    gathered = []
    for face in faces.itertuples():
        change = face.split if face.split in ALTERATIONS else ""
        name = f"{face.source}_{Path(face.item).stem}_{count}{change}.npz"
        if not (work / name).exists():
            image = picture(face.source, face.item, lfpw)
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            if face.split == "unlabelled":
                window = _model().landmarker(Frame.from_rgb(image), FER_WINDOW).next_window
            else:
                window = Window(face.x, face.y, face.side, face.roll)
            if change:
                image, window = cut(image, _to_canvas(window), (CANVAS, CANVAS)), MIDDLE
                mesh = _model().landmarker(Frame.from_rgb(image), window).extra["mesh"]
                image = ALTERATIONS[change](image, mesh, rng)
            seen = list(views(image, window, face.source == "ferplus", count, rng))
            np.savez(work / name, **{key: [view[key] for view in seen] for key in seen[0]})
        with np.load(work / name) as arrays:
            gathered.append(dict(arrays))
    return {key: np.array([each[key] for each in gathered]) for key in gathered[0]}
