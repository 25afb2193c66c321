import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import mien
from mien.cli import main
from mien.core.scheme import scheme_template
from mien.io.labels import read_labels
from mien.media.frames import Frame
from mien.media.windows import window_around
from mien.simulate.portraits import Portrait
from mien.train.loop import Task, fit

DOG = mien.load_scheme("dog")
FACES = {breed: Portrait.averaged(breed) for breed in ("beagle", "boston", "corgi")}
FEW = ["right_eye_outer", "left_eye_outer", "nose_middle", "left_ear_tip", "right_ear_tip"]


@pytest.fixture
def flw(tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / "flw" / kind).mkdir(parents=True)
    for breed, face in FACES.items():
        Image.fromarray(face.image).save(tmp_path / f"flw/images/{breed}.png")
        (tmp_path / f"flw/labels/{breed}.json").write_text(
            json.dumps({"landmarks": face.points.tolist()})
        )
    return tmp_path / "flw"


@pytest.fixture
def deeplabcut(tmp_path):
    folder = tmp_path / "project/labeled-data/video"
    folder.mkdir(parents=True)
    rows = [
        "scorer" + ",me" * 10,
        "bodyparts," + ",".join(np.repeat(FEW, 2)),
        "coords" + ",x,y" * 5,
    ]
    for breed, face in FACES.items():
        Image.fromarray(face.image).save(folder / f"{breed}.png")
        points = face.points[[DOG.points.index(name) for name in FEW]]
        rows.append(f"labeled-data\\video\\{breed}.png," + ",".join(map(str, points.ravel())))
    (folder / "CollectedData_me.csv").write_text("\n".join(rows) + "\n")
    scheme = scheme_template(FEW[::-1]).replace('["?", "?"]', json.dumps(FEW[:2]))
    (tmp_path / "few.toml").write_text(scheme)
    return tmp_path / "project", tmp_path / "few.toml"


def test_deeplabcut_labels_are_matched_by_name(deeplabcut):
    project, scheme = deeplabcut
    first = read_labels(project, mien.load_scheme(scheme))[0]
    expected = FACES["beagle"].points[[DOG.points.index(name) for name in FEW[::-1]]]
    assert first.path.name == "beagle.png"
    np.testing.assert_allclose(first.faces[0], expected, atol=1e-3)
    with pytest.raises(mien.InputError, match=r"its 5 points are not[^$]*eye_corners"):
        read_labels(project, DOG)


def test_labels_with_sides_swapped_are_refused(flw):
    for breed, face in FACES.items():
        (flw / f"labels/{breed}.json").write_text(
            json.dumps({"labels": face.points[DOG.mirror].tolist()})
        )
    with pytest.raises(mien.InputError, match="subject's own right eye"):
        read_labels(flw, DOG)


def test_squashed_coco_crops_are_restored(shared):
    entry = read_labels(shared / "data/dogflw/crops_train.json", DOG)[0]
    assert entry.read().shape == (364, 241, 3)
    assert entry.faces[0, 0] == pytest.approx((69.24 * 241 / 224, 38.28 * 364 / 224))


class Batch(NamedTuple):
    inputs: torch.Tensor


def test_a_resumed_training_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("mien.train.loop.SECONDS_BETWEEN_CHECKPOINTS", 0)

    def train(name, stop_at=None):
        def interrupt(step, losses):
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        task = Task(
            torch.nn.Conv2d(3, 2, 2),
            lambda rng, progress: Batch(torch.tensor(rng.random((2, 3, 4, 4), np.float32))),
            lambda output, batch: {"all": (output - 1).square().mean()},
        )
        return fit(task, 12, tmp_path / name, on_step=interrupt).weight

    with pytest.raises(KeyboardInterrupt):
        train("stopped", stop_at=5)
    assert torch.equal(train("stopped"), train("unbroken"))


def test_fine_tuning_gives_a_folder_that_tracks(flw, dog_clip, tmp_path):
    torch.set_num_threads(1)
    out, path = tmp_path / "model", dog_clip[0]
    call = ["train", str(flw), "--out", str(out), "--base", "fast", "--detector-steps", "1"]
    assert main([*call, "--steps", "2", "--negatives", str(flw / "labels")]) == 1
    assert main([*call, "--steps", "2"]) == 0
    tracks = mien.detect(path, model=out)
    assert np.abs(tracks["position"].values[..., 0].mT - dog_clip[1]).mean() < 6
    assert tracks["visibility"].mean() > 0.8
    assert not any(bytes(tmp_path) in file.read_bytes() for file in out.rglob("*.*"))
    assert tracks.attrs["model_hash"] != mien.detect(path).attrs["model_hash"]
    assert main([*call, "--steps", "3"]) == 2


def test_a_new_scheme_is_learned_with_no_code(deeplabcut, tmp_path):
    torch.set_num_threads(1)
    project, scheme = deeplabcut
    steps = ["--steps", "24", "--detector-steps", "1"]
    call = ["train", str(project), "--scheme", str(scheme), "--base", "fast", *steps]
    assert main([*call, "--out", str(tmp_path / "model")]) == 0
    model, face = mien.load_model(tmp_path / "model"), FACES["corgi"]
    assert model.scheme.points == FEW[::-1]
    truth = face.points[[DOG.points.index(name) for name in FEW[::-1]]]
    reading = model.landmarker(Frame.from_rgb(face.image), window_around(truth, model.scheme))
    untaught = np.abs(truth - truth.mean(0)).mean()
    assert np.abs(reading.points - truth).mean() < 0.4 * untaught
    assert set(reading.outputs) == {"visibility"}


def test_a_teacher_without_pictures_is_refused(flw, tmp_path):
    assert main(["train", str(flw), "--out", str(tmp_path / "model"), "--teacher", "fast"]) == 2
    assert not (tmp_path / "model").exists()


def test_evaluate_counts_a_face_that_is_not_there_as_missed(flw, tmp_path):
    Image.new("RGB", (384, 384)).save(flw / "images/boston.png")
    assert main(["evaluate", str(flw), "--out", str(tmp_path)]) == 0
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="figure")["value"]
    assert (summary["faces"], summary["missed"]) == (3, 1)
    assert 0.5 < summary["NME_face"] < 6


def test_robustness_shows_what_hurts(flw, tmp_path):
    assert main(["robustness", str(flw), "--limit", "1", "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "robustness.csv", index_col=["test", "level"])
    clean, rotated = table.loc["clean", "none"], table.loc["rotation", "30"]
    assert clean["detection_AP"] == rotated["detection_AP"] == 1
    assert rotated["NME"] == pytest.approx(clean["NME"], abs=1)
    assert rotated["pose_error"] < 3
    assert table.loc["covered", "mouth"]["confidence"] < clean["confidence"]
    blurred = table.loc["blur", "10"]
    assert blurred["found"] == 0 or blurred["NME"] > clean["NME"]
    assert (tmp_path / "robustness.svg").read_text().count("<path") > 50
