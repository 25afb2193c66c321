import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mien
from mien.cli import main
from mien.models.assembly import model_hash
from mien.models.folders import BUNDLED
from mien.models.options import TrackingOptions


@pytest.fixture
def emotion_folder(tmp_path):
    folder = tmp_path / "lab"
    folder.mkdir()
    shutil.copy(BUNDLED / "human/emotions.onnx", folder)
    (folder / "emotions.toml").write_text(f"labels = {list('abcdefg')}")
    return folder


def test_units_and_emotions_switch_off_and_change_nothing_else(portrait, detect_pixels):
    full = detect_pixels(portrait)
    bare = detect_pixels(portrait, unit_model="off", emotion_model="OFF")
    assert set(full) - set(bare) == {"action_units", "unit_confidence", "emotions"}
    assert "mesh" not in full
    xr.testing.assert_equal(bare, full[list(bare)])


def test_without_a_detector_the_picture_is_the_face(portrait, detect_pixels):
    crop = portrait[190:420, 160:390]
    found, given = (detect_pixels(crop, detector=choice) for choice in ("default", "off"))
    assert abs(found["position"] - given["position"]).mean() < 1.5
    assert detect_pixels(crop * 0, detector="off")["position"].isnull().all()


def test_without_a_landmarker_there_are_boxes_but_no_points(human):
    photo = human / "media/multi_face.jpg"
    full, boxes = (mien.detect(photo, species="human", landmarker=c) for c in ("default", "off"))
    assert set(boxes) == {
        *("box", "emotions", "face_confidence", "status", "segment"),
        *("brightness", "still", "presumed"),
    }
    edges = [np.sort(tracks["box"].values[0], axis=1) for tracks in (full, boxes)]
    assert np.abs(edges[0] - edges[1]).mean() < 0.1 * np.mean(edges[0][2] - edges[0][0])


def test_the_accurate_model_reads_a_mirror_image_alike(portrait, detect_pixels):
    plain, mirrored = (detect_pixels(p, model="accurate") for p in (portrait, portrait[:, ::-1]))
    back = mirrored["position"].values.T[mien.load_scheme("human").mirror] * (-1, 1) + (539, 0)
    assert np.abs(back - plain["position"].values.T).mean() < 0.3


def test_an_emotion_folder_replaces_the_network(portrait, detect_pixels, emotion_folder):
    own, bundled = detect_pixels(portrait, emotion_model=emotion_folder), detect_pixels(portrait)
    assert own["emotion"].values.tolist() == list("abcdefg")
    np.testing.assert_array_equal(own["emotions"], bundled["emotions"])
    assert own.attrs["source_software"] != bundled.attrs["source_software"]
    assert str(emotion_folder.parent) not in own.attrs["log"]
    options = TrackingOptions("human", emotion_model=str(emotion_folder))
    before = model_hash(options)
    (emotion_folder / "emotions.toml").write_text('labels = ["happy", "sad"]')
    assert model_hash(options) != before
    with pytest.raises(mien.InputError, match="one for each label"):
        detect_pixels(portrait, emotion_model=emotion_folder)


def test_a_folder_replaces_detector_and_landmarker(shared, makers_weights):
    photo, dog = min((shared / "data/dogflw/photos").iterdir()), BUNDLED / "dog"
    replaced = mien.detect(photo, species="human", detector=dog, landmarker=dog)
    assert replaced["position"].notnull().any()
    xr.testing.assert_equal(replaced, mien.detect(photo))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detector": "off", "landmarker": "off"}, "nothing could find"),
        ({"unit_model": "nowhere"}, "no such folder"),
        ({"landmarker": "off", "mesh": True}, "gives a mesh"),
        ({"unit_model": "off", "neutral": "median"}, "give none"),
    ],
)
def test_impossible_choices_are_refused(portrait, detect_pixels, options, message):
    with pytest.raises(mien.UsageError, match=message):
        detect_pixels(portrait, **options)


def test_train_units_learns_smiles_and_detect_uses_them(human, tmp_path, capsys):
    photos = [sorted((human / "london" / kind).iterdir()) for kind in ("neutral", "smiling")]
    rows = [f"{p.parent.name}\\{p.name};{p.name[:3]};{i}" for i in (0, 1) for p in photos[i][:16]]
    rows.append("../media/multi_face.jpg;crowd;1")
    (tmp_path / "codes.csv").write_text("\n".join(["Smile study", "File;Participant;AU 12", *rows]))
    out = tmp_path / "units"
    command = ["train-units", tmp_path / "codes.csv", "--media", human / "london", "--out", out]
    command = [*map(str, command), "--species", "human", "--jobs", "1", "--folds", "2"]
    assert main(command) == 0
    assert "1 of 33 rows" in capsys.readouterr().err
    skipped = pd.read_csv(out / "skipped.csv").drop(columns=["subject", "frame"])
    assert skipped.values.tolist() == [[".../multi_face.jpg", "several faces"]]
    assert pd.read_csv(out / "scores.csv")["auc"].item() > 0.8
    neutral, smiling = (mien.detect(p[-1], species="human", unit_model=out) for p in photos)
    assert neutral["unit"].values.tolist() == ["AU12"]
    assert smiling["action_units"] > neutral["action_units"]
    assert main(command) == 2, "an existing model is kept"
    with pytest.raises(mien.UsageError, match='scheme "human"'):
        mien.detect(photos[0][0], unit_model=out)
    np.savez(out / "units.npz", mean=np.array([print]))
    with pytest.raises(mien.InputError, match="damaged"):
        mien.detect(photos[0][0], species="human", unit_model=out)
