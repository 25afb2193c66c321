import cv2
import numpy as np
import onnx
import pandas as pd
import pytest

import mien
from mien.media.images import read_image
from mien.media.video import write_video
from mien.models.human.mesh import FITTED
from mien.models.human.units import NETWORK_FILE, UNITS
from mien.models.networks import open_session
from mien.train.export import onnx_weights

EYES, MOUTH = slice(36, 48), slice(48, 60)


@pytest.mark.parametrize(
    ("unseen", "absent"),
    [([], ["AU05", "AU24", "AU28"]), (["AU25", "AU43"], ["AU25", "AU26", "AU43"])],
)
def test_units_cannot_contradict_each_other(tmp_path, unseen, absent):
    """The shipped network, made sure of every unit but the unseen ones."""
    model = onnx.load(FITTED / NETWORK_FILE)
    (offset,) = (tensor for tensor in model.graph.initializer if tensor.name == "offset")
    sure = np.float32([-99 if unit in unseen else 99 for unit in UNITS])
    offset.CopyFrom(onnx.numpy_helper.from_array(sure, "offset"))
    onnx.save(model, path := tmp_path / NETWORK_FILE)
    (units,), _ = open_session(path).run(None, {"image": onnx_weights(path)["mean"].numpy()[None]})
    assert [unit for unit, value in zip(UNITS, units, strict=True) if value < 0.5] == absent


def test_no_face_of_the_benchmark_is_among_the_training_labels(pytestconfig):
    labels = pd.read_csv(pytestconfig.rootpath / "recipes/human/unit_labels.csv", dtype=str)
    items = labels.groupby("source")["item"].agg(list)
    assert set(items.index) == {"ferplus", "lfpw", "london", "pointing04"}
    assert max(map(int, items["ferplus"])) < 28709 + 3589  # Training and PublicTest
    assert all(item.startswith("trainset/") for item in items["lfpw"])
    assert all(int(item.split("/")[1][:3]) % 3 for item in items["london"])


def test_a_unit_is_given_with_its_figures_or_missing_with_the_reason(portrait, detect_pixels):
    face = detect_pixels(portrait)
    for unit, value in face["action_units"].to_pandas().items():
        note, confidence = face["action_units"].attrs[unit], face["unit_confidence"].sel(unit=unit)
        if "Missing: " in note:
            assert np.isnan(value) and np.isnan(confidence)
        else:
            assert "AUC" in note and 0 <= value < 0.5 < confidence <= 1
    assert face["action_units"].count() >= 13 and face["action_units"].sel(unit="AU11").isnull()


def test_grins_part_the_lips_and_do_not_press_them(human):
    units = mien.detect(human / "media/multi_face.jpg", species="human")["action_units"]
    grins = units.sel(unit="AU25") > 0.8
    assert grins.sum() == 4 and units.sel(unit="AU12").where(grins).min() > 0.7
    assert units.sel(unit="AU43").isnull().sum() == 1  # behind dark glasses
    assert units.sel(unit="AU24").max() < 0.5


def test_crying_knits_the_brows_and_a_hand_withholds_the_mouth(human):
    tracks = mien.detect(human / "media/WolfgangLanger_Pexels.mp4", species="human", rate=2)
    units = tracks["action_units"].isel(individual=0).to_pandas()
    assert units.loc[1.4:2.3, ["AU01", "AU04"]].median().min() > 0.5
    assert units.loc[13:15, ["AU01", "AU04"]].max().max() < 0.5  # laughing
    assert units.loc[4.4:5.1, "AU25"].isna().all() and units.loc[4.4:5.1, "AU04"].min() > 0.5


def test_a_blink_within_a_smile_is_kept(human):
    tracks = mien.detect(human / "media/single_face.mp4", species="human", emotion_model="off")
    shut = tracks["action_units"].sel(unit="AU43").squeeze().to_pandas()
    assert shut.loc[0.8:1.0].max() > 0.5 > shut.drop(shut.loc[0.8:1.0].index).max()


@pytest.mark.parametrize("colour", [(20, 20, 20), (150, 190, 220), (205, 160, 140)])
@pytest.mark.parametrize(
    ("part", "hidden", "shown"),
    [(EYES, ["AU05", "AU43"], ["AU12", "AU25"]), (MOUTH, ["AU12", "AU25"], ["AU04", "AU43"])],
)
def test_a_cover_withholds_the_units_behind_it(human, detect_pixels, colour, part, hidden, shown):
    photo = read_image(human / "london/smiling/007_08.jpg").copy()
    plain = detect_pixels(photo)
    x, y, width, height = cv2.boundingRect(np.int32(plain["position"].values.T[part]))
    cv2.rectangle(photo, (x - 10, y - 10), (x + width + 10, y + height + 10), colour, -1)
    covered = detect_pixels(photo)
    assert plain["unit_confidence"].sel(unit=hidden).min() > 0.7
    assert covered["unit_confidence"].sel(unit=hidden).max() < 0.1
    assert covered["action_units"].sel(unit=hidden).isnull().all()
    called = [face["action_units"].sel(unit=shown) for face in (plain, covered)]
    assert (abs(called[0] - called[1]) < 0.3).all()


def test_a_turned_head_at_rest_shows_no_unit(human):
    """This person smiles in some of the photos that look down."""
    table = pd.read_csv(human / "pointing04/labels.csv").query("tilt in (0, 15) and abs(pan) == 45")
    for name in table["file"][table["file"].str.startswith("person07")]:
        units = mien.detect(human / "pointing04" / name, species="human")["action_units"]
        assert units.count() >= 13 and units.max() < 0.5


def test_units_are_steady_in_a_shaking_clip_and_follow_a_change_at_once(human, tmp_path):
    rest, smile = (
        read_image(human / "london" / name) for name in ("neutral/007_03.jpg", "smiling/007_08.jpg")
    )
    pictures = (np.roll(smile if n == 12 else rest, n % 5, axis=n % 2) for n in range(16))
    write_video(tmp_path / "clip.mp4", ((n / 25, p) for n, p in enumerate(pictures)), fps=25)
    units = mien.detect(tmp_path / "clip.mp4", species="human")["action_units"].squeeze()
    assert abs(units[:12].diff("time")).max() < 0.1
    assert np.flatnonzero(units.sel(unit="AU12") > 0.5).tolist() == [12]
