import io
import shutil

import av
import numpy as np
import pandas as pd
import pytest

import mien
from mien.cli import main
from mien.media.video import write_video

REGIONS = ["face", "left_eye", "right_eye", "nose_mouth", "left_ear", "right_ear"]


@pytest.fixture
def folder(dog_clip, tmp_path):
    (tmp_path / "in/day 1").mkdir(parents=True)
    shutil.copy(dog_clip[0], tmp_path / "in/day 1/=rex.mp4")
    wall = [(i / 25, np.full((64, 64, 3), 90, np.uint8)) for i in range(12)]
    write_video(tmp_path / "in/wall.mp4", wall, fps=25)
    return tmp_path / "in"


def test_bad_inputs_get_a_line_each_and_the_rest_finish(folder, capfd):
    (folder / "empty.mp4").touch()
    (folder / "text.mov").write_text("not a video")
    assert main(["dynamics", str(folder), "gone.mp4"]) == 1
    output, errors = capfd.readouterr()
    causes = ["empty.mp4: the file is empty", "text.mov: not a video", "gone.mp4: no such file"]
    assert all(cause in line for cause, line in zip(causes, errors.splitlines(), strict=True))
    table = pd.read_csv(io.StringIO(output))
    assert list(table) == [
        *(
            "file",
            "individual",
            "start",
            "end",
            "rate",
            "steps",
            "coverage",
            "reason",
            "noise_floor",
        ),
        *(f"{measure}_{region}" for measure in "DE" for region in REGIONS),
        "alignment",
        *(f"{fact}_{region}" for fact in ("coverage", "reason") for region in REGIONS),
    ]
    assert table[["file", "steps"]].values.tolist() == [["wall.mp4", 0], ["day 1/=rex.mp4", 24]]
    assert table["reason"][0] == "no face found"


def test_detect_stores_tracks_and_an_overlay(folder, tmp_path):
    assert main(["detect", str(folder), "--out", str(tmp_path / "out"), "--overlay"]) == 0
    stored = mien.read(tmp_path / "out/day 1/=rex.mp4.nc")
    assert stored["position"].equals(mien.detect(folder / "day 1/=rex.mp4")["position"])
    with av.open(str(tmp_path / "out/day 1/=rex.mp4.overlay.mp4")) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    assert len(frames) == 25
    nose = stored["position"].sel(keypoint="nose_middle").values[-1, :, 0]
    x, y = ((nose + 0.5) * len(frames[0]) / 384).astype(int)
    assert frames[-1][y, x, :2].min() > 150  # a yellow dot on a black nose


@pytest.mark.parametrize(
    "options", [["--rate", "0"], ["--species", "fish"], ["--model", "nowhere"], ["--jobs", "0"]]
)
def test_a_wrong_call_exits_with_2(folder, options, capfd):
    assert main(["dynamics", str(folder), *options]) == 2
    assert capfd.readouterr().err.count("\n") == 1


def test_the_demo_finds_its_planted_effect(tmp_path):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    clips = pd.read_csv(tmp_path / "results/clips.csv")
    # The same swing reads differently on hanging and on upright ears.
    for _, breed in clips.groupby("group"):
        assert breed["E_left_ear"].corr(breed["planted_ear_swing"]) > 0.98
    tests = pd.read_csv(tmp_path / "results/stats/tests.csv").query("term == 'condition'")
    assert {"E_face", "E_left_eye", "E_right_eye"} < set(tests["outcome"])
    assert set(tests.query("p_holm < 0.05")["outcome"]) == {"E_left_ear", "E_right_ear"}
    assert "Synthetic data" in (tmp_path / "results/report.html").read_text(encoding="utf-8")


def test_the_demo_leaves_a_folder_of_the_users_alone(tmp_path):
    (tmp_path / "design.csv").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert (tmp_path / "design.csv").read_text() == "mine"
