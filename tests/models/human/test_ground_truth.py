import cv2
import numpy as np
import pandas as pd
import pytest

from mien.cli import main
from mien.media.images import read_image
from mien.media.video import write_video

SIDE = 256


@pytest.fixture(scope="module")
def faces(human):
    names = ("neutral/004_03.jpg", "smiling/004_08.jpg")
    pictures = (read_image(human / "london" / name) for name in names)
    return [cv2.resize(one, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for one in pictures]


def run(folder, command, table, *options):
    (folder / "truth.csv").write_text(table)
    return main([command, str(folder / "truth.csv"), "--out", str(folder), *options])


def save(path, image):
    cv2.imwrite(str(path), image[..., ::-1])


def test_boxes_say_whose_labels_they_are(faces, tmp_path):
    save(tmp_path / "pair.png", np.hstack(faces))
    save(tmp_path / "unboxed.png", np.hstack(faces))
    table = (
        "file,x,y,w,h,AU12,emotion,yaw\npair,344,75,82,110,1,happy,0\n"
        "pair,88,70,82,105,0,neutral,0\nunboxed,,,,,1,happy,0"
    )
    assert run(tmp_path, "evaluate", table, "--species", "human") == 0
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="figure")["value"]
    assert summary[["missed", "unit_F1", "emotion_accuracy"]].tolist() == [1, 1, 1]
    assert summary["pose_MAE"] < 8
    assert pd.read_csv(tmp_path / "faces.csv")["note"][2] == "several faces"


def test_a_video_is_scored_on_the_frames_that_were_coded(faces, tmp_path):
    write_video(tmp_path / "clip.mp4", [(n / 25, faces[n == 3]) for n in range(6)], fps=25)
    table = "file,frame,AU12\nclip,4,0\nclip,3,1\nclip,2,0\nclip,9,1"
    assert run(tmp_path, "evaluate", table, "--species", "human") == 0
    read = pd.read_csv(tmp_path / "faces.csv")
    assert (read["AU12"] > 0.5).tolist() == [False, True, False, False]
    assert read["note"][3] == "no such frame"


def test_spoiled_pictures_are_scored_against_the_labels(faces, tmp_path, monkeypatch):
    levels = {"clean": ("none",), "rotation": (30,), "brightness": (0,)}
    monkeypatch.setattr("mien.evaluate.robustness.LEVELS", levels)
    save(tmp_path / "smile.png", faces[1])
    tables = {"box": "file,x,y,w,h\nsmile,88,92,82,92", "rest": "file,AU12,roll\nsmile,1,0"}
    for kind, table in tables.items():
        assert run(tmp_path, "robustness", table, "--species", "human") == 0
        tables[kind] = pd.read_csv(tmp_path / "robustness.csv")
    assert tables["box"]["true_AP_all"].tolist() == [1, 1, 0]
    assert tables["rest"]["true_unit_F1"].tolist() == [1, 1, 0]
    assert tables["rest"]["true_pose_MAE"][1] < 8


def test_labels_are_neither_replaced_nor_scored_by_a_model_without_them(faces, tmp_path, capsys):
    save(tmp_path / "smile.png", faces[1])
    assert run(tmp_path, "evaluate", "file,AU12\nsmile,1") == 2
    assert "--species" in capsys.readouterr().err
    labels = (tmp_path / "truth.csv").rename(tmp_path / "faces.csv")
    assert main(["evaluate", str(labels), "--species", "human", "--out", str(tmp_path)]) == 2
    assert labels.read_text() == "file,AU12\nsmile,1"
