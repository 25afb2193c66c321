import numpy as np
import pytest
import xarray as xr

import mien
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.video import write_video
from mien.models.assembly import load_model
from mien.models.folders import BUNDLED
from mien.models.human.emotions import Emotions
from mien.models.interfaces import Face
from mien.models.options import TrackingOptions
from mien.signals.from_tracks import relative_to_neutral
from mien.stats.prediction import accuracy


@pytest.fixture(scope="module")
def london(human):
    """Every twelfth person, neutral and smiling."""
    return [
        [mien.detect(p, species="human") for p in sorted((human / "london" / kind).iterdir())[::12]]
        for kind in ("neutral", "smiling")
    ]


def stacked(photos, name):
    return xr.concat([tracks[name].squeeze(drop=True) for tracks in photos], "person")


def test_smiles_raise_au06_au12_and_happiness(london):
    units, emotions = (
        (stacked(london[1], name) > stacked(london[0], name)).mean("person")
        for name in ("action_units", "emotions")
    )
    assert units.sel(unit="AU12") == 1
    assert units.sel(unit="AU06") >= 0.75 and emotions.sel(emotion="happiness") >= 0.85


def test_the_shipped_emotion_network_reads_ferplus(human, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    from recipes.human.ferplus import face_points, read_ferplus

    assert (BUNDLED / "human/emotions.onnx").stat().st_size < 5_000_000
    split, model = (
        read_ferplus(human / "ferplus")["PublicTest"],
        load_model(TrackingOptions("human")),
    )
    rows = np.flatnonzero(split.label >= 0)[::20]
    network, images = Emotions(BUNDLED / "human", model.scheme), split.images[rows]
    readings = [
        network(Frame.from_rgb(np.dstack([image] * 3)), Face(points, *[None] * 6), {})
        for image, points in zip(images, face_points(images, model.landmarker), strict=True)
    ]
    assert accuracy(split.label[rows], [r["emotions"].argmax() for r in readings]) > 0.78


def test_a_neutral_photo_is_the_baseline_for_another(london):
    neutral, smiling = london[0][0], london[1][0]
    assert relative_to_neutral(neutral, neutral)["action_units"].max() == 0
    relative = relative_to_neutral(smiling, neutral)
    rest, raw, above = (
        t["action_units"].sel(unit="AU12").item() for t in (neutral, smiling, relative)
    )
    assert above == pytest.approx((raw - rest) / (1 - rest))
    assert relative["action_units"].attrs["units"] != smiling["action_units"].attrs["units"]
    with pytest.raises(mien.InputError, match="not plain"):
        relative_to_neutral(relative, neutral)
    with pytest.raises(mien.InputError, match="another model"):
        relative_to_neutral(smiling, neutral.assign_attrs(source_software="Py-Feat"))


def test_a_neutral_period_is_the_baseline_for_a_clip(human, tmp_path):
    photos = [human / "london/neutral/001_03.jpg", human / "london/smiling/001_08.jpg"]
    faces, clip = list(map(read_image, photos)), tmp_path / "smile.mp4"
    write_video(clip, ((n / 5, faces[n > 3]) for n in range(10)), fps=5)
    smile = mien.detect(clip, species="human", neutral="0-0.6")["action_units"].sel(unit="AU12")
    assert smile[:4].max() < 0.03 and smile[4:].min() > 0.1
    with pytest.warns(UserWarning, match="not seen in the neutral period"):
        assert mien.detect(clip, species="human", neutral="8-9")["action_units"].isnull().all()
    with pytest.raises(mien.InputError, match="its own neutral"):
        mien.detect(photos[0], species="human", neutral="median")


@pytest.mark.parametrize("text", ["2-1", "first", "3"])
def test_a_senseless_neutral_period_is_refused(text):
    with pytest.raises(mien.UsageError, match="neutral must"):
        TrackingOptions(neutral=text)
