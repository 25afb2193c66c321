"""Read FER+ and frame its faces as they will be framed in use."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from mien.media.frames import Frame, Image
from mien.media.windows import Points, Window
from mien.models.human.emotions import EMOTIONS
from mien.models.human.mesh import DROP, INNER, SIZE
from mien.models.interfaces import Face, Landmarker

SIDE = 48
VOTES = [*EMOTIONS, "contempt", "unknown", "NF"]
FRAMING = Window(23.5, 25, 60)  # what the mesh should see of a FER2013 image
LEAST_PRESENCE = 0.0025


class FerPlus(NamedTuple):
    """One split. `label` is -1 where no emotion of the seven has a majority."""

    images: Image  # (image, row, column)
    votes: np.ndarray  # (image, one of VOTES)
    label: np.ndarray


def read_ferplus(folder: Path) -> dict[str, FerPlus]:
    """The splits Training, PublicTest and PrivateTest, the last two without training duplicates."""
    table = pd.read_csv(folder / "labels.csv")
    sheet = cv2.imread(str(folder / "images_190x189_tiles.webp"), cv2.IMREAD_GRAYSCALE)
    images = sheet.reshape(190, SIDE, 189, SIDE).swapaxes(1, 2).reshape(-1, SIDE, SIDE)
    votes = table[VOTES].to_numpy(np.float32)
    # The majority rule of Barsoum et al. (2016), in which lone votes are outliers.
    agreed = np.where(votes > 1, votes, 0)
    clear = (2 * agreed.max(1) > agreed.sum(1)) & (agreed.argmax(1) < len(EMOTIONS))
    label = np.where(clear, agreed.argmax(1), -1)
    fresh = table[(table.Usage == "Training") | (table.dup_of_train == 0)]
    return {
        str(name): FerPlus(images[rows.index], votes[rows.index], label[rows.index])
        for name, rows in fresh.groupby("Usage")
    }


def read_face(image: Image, landmarker: Landmarker) -> tuple[Frame, Face]:
    """The image enlarged for the mesh, and the mesh's reading of it."""
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    large = cv2.warpAffine(image, FRAMING.matrix(SIZE), (SIZE, SIZE), flags=flags)
    frame, middle = Frame.from_rgb(cv2.cvtColor(large, cv2.COLOR_GRAY2RGB)), (SIZE - 1) / 2
    return frame, landmarker(frame, Window(middle, middle + DROP, INNER))


def face_points(images: Image, landmarker: Landmarker) -> Points:
    """(image, point, xy) in the images' own pixels; the median face where the mesh sees none."""
    faces = (read_face(image, landmarker)[1] for image in images)
    points = np.array(
        [face.points * (1 if face.presence > LEAST_PRESENCE else np.nan) for face in faces]
    )
    filled = np.where(np.isnan(points), np.nanmedian(points, axis=0), points)
    return FRAMING.to_picture((filled + 0.5) / SIZE)
