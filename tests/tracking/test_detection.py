import cv2
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import mien
from mien.simulate.portraits import Portrait
from mien.tracking import tuning

BEAGLE = cv2.resize(Portrait.averaged("beagle").image, (160, 160), interpolation=cv2.INTER_AREA)


def test_an_array_gives_what_its_file_gives(tmp_path):
    for name, pixels in {"colour.png": BEAGLE, "grey.png": BEAGLE[..., 1]}.items():
        Image.fromarray(pixels).save(tmp_path / name)
        from_file = mien.detect(tmp_path / name)
        assert from_file["position"].notnull().all()
        xr.testing.assert_equal(mien.detect(pixels), from_file)


def test_frames_may_share_one_buffer_and_are_thinned_to_the_rate():
    frames, buffer = np.stack([np.roll(BEAGLE, shift, 1) for shift in range(12)]), BEAGLE.copy()

    def reader():
        for buffer[:] in frames:
            yield buffer

    tracks = mien.detect(frames, fps=50)
    assert tracks["frame"].values.tolist() == [0, 2, 4, 6, 8, 10]
    assert tracks["time"].values == pytest.approx(np.arange(6) / 25)
    assert tracks["brightness"].values == pytest.approx(BEAGLE.mean(), abs=2)
    xr.testing.assert_identical(mien.detect(reader(), fps=50), tracks)


@pytest.mark.parametrize(
    ("pixels", "fps", "message"),
    [
        (BEAGLE / 255, None, "got float64"),
        (BEAGLE.T, None, r"shape \(3, 160, 160\)"),
        ([BEAGLE] * 2, None, "with fps="),
        (BEAGLE, 25, "one uint8 picture"),
        (["a.mp4", "b.mp4"], None, "expected a path"),
        ([BEAGLE, BEAGLE[:100]], 25, "frame 1 has"),
        ([], 25, "no frames"),
        ([BEAGLE], 0, "positive"),
        ([BEAGLE], float("nan"), "positive"),
    ],
)
def test_other_arrays_are_explained(pixels, fps, message):
    with pytest.raises(mien.MienError, match=message):
        mien.detect(pixels, fps=fps)


def test_fps_retimes_a_video_and_is_refused_for_a_picture(dog_clip, tmp_path):
    with pytest.warns(UserWarning, match="real"):
        tracks = mien.detect(dog_clip[0], fps=100)
    assert tracks["frame"].values.tolist() == list(range(0, 25, 4))
    assert tracks["time"].values == pytest.approx(tracks["frame"].values / 100)
    Image.fromarray(BEAGLE).save(tmp_path / "rex.png")
    with pytest.raises(mien.UsageError, match="no frame rate"):
        mien.detect(tmp_path / "rex.png", fps=25)


def test_a_picture_of_36_dogs_gives_36():
    tracks = mien.detect(np.tile(BEAGLE, (6, 6, 1)))
    cells = tracks["position"].mean("keypoint").values[0].T // 160
    assert len(cells) == len(np.unique(cells, axis=0)) == 36


def test_the_limit_on_faces_gives_a_warning(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_CANDIDATES", 4)
    with pytest.warns(UserWarning, match="likeliest faces"):
        assert mien.detect(np.tile(BEAGLE, (2, 2, 1))).sizes["individual"] < 4
