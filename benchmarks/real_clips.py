"""Coverage on the real dog clips, false dogs elsewhere, and contact sheets to look at.

Usage: python benchmarks/real_clips.py [FOLDER_FOR_SHEETS]
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import DATA

import mien
from mien.core.files import is_video
from mien.measure.series import face_series
from mien.media.video import Video
from mien.plot.overlay import draw_frame


def contact_row(path, tracks, count=8, side=250):
    faces, cells = face_series(tracks), []
    wanted = np.linspace(0, tracks.sizes["time"] - 1, count).astype(int)
    with Video(path, rate=25) as video:
        for record, frame in enumerate(video):
            if record in wanted:
                image = draw_frame(frame, faces, record)
                shrink = side / max(image.shape)
                image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
                cells.append(np.pad(image, [(0, side - n) for n in image.shape[:2]] + [(0, 0)]))
    return np.hstack(cells)


def share_with_a_dog(paths):
    seen = [mien.detect(path)["face_confidence"].notnull().any("individual") for path in paths]
    return f"{sum(int(s.sum()) for s in seen)} of {sum(s.size for s in seen)}"


def main(sheets=None):
    rows = []
    for path in sorted((DATA / "dog_videos").iterdir()):
        tracks = mien.detect(path)
        table = mien.dynamics(tracks)
        seen = tracks["face_confidence"].notnull().mean("time").values.round(2).tolist()
        print(f"{path.stem:32} coverage {table['coverage'].round(2).tolist()} seen {seen}", end=" ")
        print(f"found {int((tracks['status'] == 1).sum())} times")
        if sheets:
            rows.append(contact_row(path, tracks))
    for first in range(0, len(rows), 6):
        cv2.imwrite(
            str(Path(sheets, f"clips{first // 6}.png")),
            np.vstack(rows[first : first + 6])[..., ::-1],
        )
    print("odd-numbered scenes with a dog:", share_with_a_dog(DATA.glob("scenes/*/*[13579].jpg")))
    for folder in ("cat_videos", "human/media"):
        print(
            f"{folder} frames with a dog:",
            share_with_a_dog(filter(is_video, (DATA / folder).iterdir())),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
