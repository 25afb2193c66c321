import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mien
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.windows import Window

GREY = np.kron([[20, 90, 160], [230, 60, 255]], np.ones((16, 16))).astype(np.uint8)


def assert_grey(path, expected=GREY):
    image = read_image(path)
    assert image.shape == (*expected.shape, 3)
    assert np.abs(image.astype(int) - expected[..., None]).mean() < 3


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (8, 1), (3, 2), (6, 3)])
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation, turns):
    if suffix == "heic":
        pytest.importorskip(
            "pillow_heif", reason="HEIC needs the heic extra"
        ).register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).convert("RGB").save(
        tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=90
    )
    assert_grey(tmp_path / f"a.{suffix}", np.rot90(GREY, turns))


@pytest.mark.parametrize("mode", ["L", "RGBA", "LA", "P", "CMYK"])
def test_every_mode_becomes_rgb(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a.tif")
    assert_grey(tmp_path / "a.tif")


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_is_scaled_not_clipped(tmp_path, bits):
    Image.fromarray(GREY.astype(np.uint16) << (bits - 8)).save(tmp_path / "a.png")
    assert_grey(tmp_path / "a.png")


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 13000 13000 255 ")
    with pytest.raises(mien.InputError, match="over the limit of 150 million"):
        read_image(tmp_path / "a.pgm")


@given(st.floats(40, 700), st.floats(-3, 3), st.floats(-5, 5))
def test_a_view_puts_a_point_where_its_window_says(side, roll, offset):
    rows, columns = np.mgrid[:400, :500]
    spot = 250 * np.exp(-((columns - 251.3) ** 2 + (rows - 198.6) ** 2) / (2 * (side / 40) ** 2))
    frame = Frame.from_rgb(np.dstack([spot.round().astype(np.uint8)] * 3))
    window = Window(250 + offset, 200 - offset / 2, side, roll)
    seen = frame.view(window.matrix(128), (128, 128))[..., 0].astype(float)
    seen[np.hypot(*(np.mgrid[:128, :128] - 64)) > 32] = 0
    centre = [(seen * axis).sum() / seen.sum() for axis in np.mgrid[:128, :128][::-1]]
    found = window.to_picture((np.array(centre) + 0.5) / 128)
    assert found == pytest.approx((251.3, 198.6), abs=0.15)
