"""Cut and mutated files give what they still hold, or an InputError that names them."""

import contextlib

import numpy as np
import pytest

import mien
from mien.io.track_files import WRITERS

SAMPLES = [
    *(
        "coco/mixed_animals.json",
        "deeplabcut/single_predictions.csv",
        "deeplabcut/multi_predictions.h5",
    ),
    *("deeplabcut/maudlc_testdata_v2.csv", "deeplabcut/CollectedData_Pranav.h5"),
    *("imotions/iMotions_Test_v6.txt", "imotions/sample_affectiva-api-app_output.json"),
    *(
        "nwb/0.3.0_poseestimation_one_camera.nwb",
        "openface/OpenFace_Test.csv",
        "pyfeat/v1_video.csv",
    ),
    *("sleap/legacy_transpose_false.analysis.h5", "sleap/typical.slp"),
]
TRIALS = 5


@pytest.fixture(params=[*SAMPLES, *WRITERS])
def intact(request, shared, tmp_path):
    path, formats = tmp_path / "intact", shared / "data/formats"
    if request.param in WRITERS:
        tracks = mien.read(formats / "deeplabcut/multi_predictions.csv", fps=25)
        mien.write(tracks.isel(time=slice(8), keypoint=[0, 4]), path, to=request.param)
    else:
        content = (formats / request.param).read_bytes()
        is_table = request.param.endswith((".csv", ".txt"))
        path.write_bytes(b"".join(content.splitlines(True)[:12]) if is_table else content)
    return path


@contextlib.contextmanager
def refusal_allowed(path):
    try:
        yield
    except mien.InputError as error:
        assert str(error).startswith(str(path))


def mutated(content, random):
    start = random.integers(len(content))
    insert = random.choice([b"", b",", b"\n", b"\0", b'"', b"-", b"9" * 12, b"1e99", b"\xff\xfe"])
    keeps_length = random.random() < 0.5
    return content[:start] + insert + content[start + (len(insert) if keeps_length else 3) :]


def test_a_cut_file_gives_no_wrong_value(intact):
    whole, content, path = mien.read(intact, fps=25), intact.read_bytes(), intact.with_name("cut")
    for length in np.random.default_rng(0).integers(len(content), size=TRIALS):
        path.write_bytes(content[:length])
        with refusal_allowed(path):
            part = mien.read(path, fps=25)
            for name in part.keys() - {"status", "segment", "face_confidence"}:
                expected = whole[name].reindex_like(part[name]).where(part[name].notnull())
                np.testing.assert_array_equal(part[name], expected, f"{name}, cut at {length}")


def test_a_mutated_file_gives_tracks_or_a_message(intact):
    content, random, path = (
        intact.read_bytes(),
        np.random.default_rng(1),
        intact.with_name("mutated"),
    )
    for _ in range(TRIALS):
        path.write_bytes(mutated(content, random))
        with refusal_allowed(path):
            assert not any(np.isinf(values).any() for values in mien.read(path, fps=25).values())


@pytest.mark.parametrize("to", ["netcdf", "parquet"])
def test_a_changed_value_in_miens_own_files_is_noticed(tmp_path, shared, to):
    tracks = mien.read(shared / "data/formats/deeplabcut/single_predictions.csv", fps=25)
    mien.write(tracks, path := tmp_path / "clip", to=to)
    value = tracks["position"].values[5, 0, 0, 0].tobytes()
    path.write_bytes(path.read_bytes().replace(value, bytes(4)))
    with pytest.raises(mien.InputError, match="damaged"):
        mien.read(path)


@pytest.mark.parametrize(
    "name", ["test.boris", "boris9_tabular_modifiers.tsv", "test_export_events_tabular.csv"]
)
def test_damaged_events_give_a_table_or_a_message(shared, tmp_path, name):
    content, random = (shared / "data/formats/boris" / name).read_bytes(), np.random.default_rng(2)
    for _ in range(2 * TRIALS):
        (tmp_path / name).write_bytes(mutated(content, random)[: random.integers(2 * len(content))])
        try:
            events = mien.read_events(tmp_path / name)
        except mien.InputError as error:
            assert name in str(error)
        else:
            assert not (events["end"] < events["start"]).any()
