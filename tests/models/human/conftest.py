import cv2
import numpy as np
import pytest

import mien
from mien.media.images import read_image


@pytest.fixture(scope="session")
def makers_weights(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIEN_MODELS", str(shared / "models"))
        yield


@pytest.fixture(scope="session")
def human(shared, makers_weights):
    return shared / "data/human"


@pytest.fixture(scope="session")
def portrait(human):
    return read_image(human / "london/neutral/001_03.jpg")


@pytest.fixture
def detect_pixels(tmp_path):
    def detect(image, **options):
        path = tmp_path / "picture.bmp"
        cv2.imwrite(str(path), np.ascontiguousarray(image[..., ::-1]))
        return mien.detect(path, species="human", **options).isel(time=0, individual=0)

    return detect
