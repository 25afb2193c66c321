import numpy as np
import pytest

import mien
from mien.core.scheme import BUILT_IN, scheme_template

SMALL = """
points = ["Right eye", "Left eye", "nose"]
eye_corners = ["right eye", "LEFT EYE "]
rigid = ["Right eye", "Left eye"]
[regions]
"snöt" = ["nose"]
"""


def test_the_dog_scheme_is_dogflws():
    dog = mien.load_scheme("dog")
    assert dog.eye_corners == (18, 19)
    assert dog.stable == [0, 1, 12, 13, 18, 19, 25, 32]
    assert dog.regions["right_ear"] == list(range(0, 14, 2))
    assert dog.regions["left_eye"] == list(range(15, 24, 2))
    assert dog.regions["nose_mouth"] == list(range(24, 46))
    assert [i for i, twin in enumerate(dog.mirror) if i == twin] == [24, 25, 32, 35, 38, 41, 42, 45]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_schemes_are_symmetric(name):
    scheme = mien.load_scheme(name)
    mirror = np.array(scheme.mirror)
    assert mirror[mirror].tolist() == list(range(len(mirror)))
    assert sorted(mirror[scheme.rigid]) == sorted(scheme.rigid)
    assert sorted(mirror[scheme.regions["left_eye"]]) == sorted(scheme.regions["right_eye"])
    if scheme.shape is not None:
        assert np.allclose(scheme.shape[mirror] * (-1, 1, 1), scheme.shape, atol=2e-3)


def test_the_cat_scheme_has_48_points():
    cat = mien.load_scheme("cat")
    assert (len(cat.points), cat.eye_corners) == (48, (4, 8))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_scheme_reads_alike_however_it_is_saved(tmp_path, encoding):
    path = tmp_path / "own.toml"
    path.write_bytes(SMALL.replace("\n", "\r\n").encode(encoding))
    scheme = mien.load_scheme(path)
    assert (scheme.eye_corners, scheme.mirror, scheme.regions["snöt"]) == ((0, 1), [1, 0, 2], [2])


def test_all_problems_are_listed_together(tmp_path):
    path = tmp_path / "own.toml"
    path.write_text("colour = 1\n" + scheme_template(["a", "b"]))
    with pytest.raises(
        mien.InputError, match=r'own.toml: unknown key "colour"; eye_corners: "\?" is not'
    ):
        mien.load_scheme(path)
