"""A toy species, the bright square, whose networks are a few lines of ONNX text."""

import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import xarray as xr

import mien
from mien.models import networks

# The folder, and the tracks that version 0.2.0 made with it of `film()`
FORMAT_1 = Path(__file__).with_name("format_1")
POINTS = ["right_eye", "left_eye", "nose", "chin"]
SCHEME = f"""name = "square"
points = {POINTS}
eye_corners = ["right_eye", "left_eye"]
rigid = ["right_eye", "left_eye", "nose"]
"""
HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
# Red, averaged around each cell, is the score. All faces have one size..
DETECTOR = """
detector (uint8[1, rows, columns, 3] image) => (float[1, 4, r, c] cells)
<float[4, 3, 1, 1] red = {0.004,0,0, 0,0,0, 0,0,0, 0,0,0}, float[4] side = {0, 0, 0, 2.0}> {
    pixels = Cast <to = 1> (image)
    planes = Transpose <perm = [0, 3, 1, 2]> (pixels)
    mean = AveragePool <kernel_shape = [64, 64], strides = [8, 8], pads = [28, 28, 28, 28],
        count_include_pad = 1> (planes)
    cells = Conv (mean, red, side)
}"""
# Points lie around the centre of the red. Green hides the point on its side of the crop, and blue
# turns the head to profile, where face confidence is nothing.
RAMP = (np.arange(32) + 0.5) / 32
GRID = np.stack(np.meshgrid(RAMP, RAMP), -1).reshape(-1, 2)
SIDES = np.c_[GRID[:, 0] < 0.5, GRID[:, 0] > 0.5, np.zeros((1024, 2))] / (-255 * 512)
LANDMARKS = """
landmarks (uint8[1, 32, 32, 3] image) => (OUTPUTS)
<float[1024, 2] grid = {GRID}, float[1024, 4] sides = {SIDES}, float[1] one = {1},
 float[1, 4, 2] shape = {-0.25,-0.41667, 0.25,-0.41667, 0,0, 0,0.41667}, float[1] tiny = {0.001},
 float[1] dim = {150}, float[1] full = {255}, float[1, 4] ones = {1, 1, 1, 1},
 float[1, 4] turn = {-1, 0, 1, 0}, float[1, 4] front = {1, 0, 0, 0}, float[1, 2] fade = {0, -1},
 float[1, 2] open = {0.25, 0.75}> {
    pixels = Cast <to = 1> (image)
    r, g, b = Split <axis = 3> (pixels)
    red = Flatten (r)
    green = Flatten (g)
    blue = Flatten (b)
    lit = ReduceMean (red)
    some = Add (red, tiny)
    total = ReduceSum (some)
    share = Div (some, total)
    centre = MatMul (share, grid)
    points = Add (shape, centre)
    above = Sub (lit, dim)
    presence = Sigmoid (above)
    confidence = Mul (ones, presence)
    bluest = ReduceMax (blue)
    turned = Div (bluest, full)
    fading = Mul (turned, fade)
    left = Add (fading, one)
    scores = Mul (left, presence)
    covered = MatMul (green, sides)
    visibility = Add (covered, one)
    turning = Mul (turned, turn)
    view = Add (front, turning)
    states = Mul (open, presence)
}"""
SHAPES = {"points": "4, 2", "confidence": 4, "scores": 2, "visibility": 4, "view": 4, "states": 2}
USUAL = ("points", "confidence", "scores")


def save(text, path):
    path.write_bytes(onnx.parser.parse_model(HEADER + text).SerializeToString())


def save_landmarks(path, outputs, reach="0.25", text=LANDMARKS):
    text = text.replace("OUTPUTS", ", ".join(f"float[1, {SHAPES[n]}] {n}" for n in outputs))
    for name, values in (("GRID", GRID), ("SIDES", SIDES)):
        text = text.replace(name, ",".join(f"{value:.9f}" for value in values.ravel()))
    save(text.replace("0.25,-", f"{reach},-"), path)


def make_species(folder, manifest="format = 2", outputs=USUAL):
    folder.mkdir()
    (folder / "scheme.toml").write_text(SCHEME)
    (folder / "model.toml").write_text(manifest)
    save(DETECTOR, folder / "detector.onnx")
    save_landmarks(folder / "landmarks.onnx", outputs)
    return folder


def picture(left=60, blue=0):
    image = np.zeros((120, 200, 3), np.uint8)
    image[40:80, left : left + 40] = 255, 0, 0
    image[70:74, left + 4 : left + 8, 2] = blue
    return image


def film():
    return [picture(60 + 2 * step) for step in range(10)]


def nose(tracks):
    return tracks["position"].sel(keypoint="nose", individual="1").values


def test_a_new_species_is_a_scheme_and_a_folder(tmp_path):
    manifest = 'format = 2\n[detector]\nfile = "finder.onnx"'
    folder = make_species(tmp_path / "square", manifest)
    (folder / "detector.onnx").rename(folder / "finder.onnx")
    tracks = mien.detect(film(), fps=25, model=folder)
    assert tracks["keypoint"].values.tolist() == POINTS
    assert nose(tracks) == pytest.approx(np.c_[79.5 + 2 * np.arange(10), [59.5] * 10], abs=1.5)
    assert not {"visibility", "view", "states"} & set(tracks)
    assert mien.dynamics(tracks)["coverage"].item() == 1
    assert mien.load_model(folder).scheme.name == "square"


def test_a_folder_and_tracks_of_the_first_release_open():
    stored = mien.read(FORMAT_1 / "tracks.nc")
    tracks = mien.detect(film(), fps=25, model=FORMAT_1)
    assert stored.attrs["source_software"] == tracks.attrs["source_software"]
    assert stored["status"].values.ravel().tolist() == [1] + [2] * 9
    np.testing.assert_allclose(tracks["position"], stored["position"], atol=1)


@pytest.fixture
def knowing(tmp_path):
    return make_species(tmp_path / "knowing", 'format = 2\nstates = ["shut", "open"]', SHAPES)


def test_optional_outputs_reach_the_tracks_and_a_turn_does_not_break_them(knowing, tmp_path):
    turn = [picture(blue=blue) for blue in (*range(0, 256, 15), 255, 255)]
    tracks = mien.detect([*turn, 0 * turn[0]], fps=25, model=knowing)
    assert tracks["view"].dtype == np.int8
    assert tracks["view"].values.ravel().tolist() == [1] * 9 + [3] * 11 + [0]
    assert tracks["status"].values.ravel().tolist() == [1] + [2] * 19 + [3]
    assert tracks["face_confidence"][19, 0] == 0
    assert tracks["states"].sel(state="open")[:20].values == pytest.approx(0.75)
    assert tracks["visibility"].dims == ("time", "keypoint", "individual")
    assert tracks["visibility"][20].isnull().all()
    mien.write(tracks, tmp_path / "turn.nc")
    xr.testing.assert_equal(mien.read(tmp_path / "turn.nc"), tracks)


def test_a_head_in_profile_is_found_only_by_a_model_that_knows_views(knowing, tmp_path):
    side_on = [picture(blue=255)] * 5
    assert mien.detect(side_on, fps=25, model=knowing)["position"].notnull().all()
    plain = make_species(tmp_path / "plain")
    assert mien.detect(side_on, fps=25, model=plain)["position"].isnull().all()


def test_a_mirrored_reading_keeps_each_side_its_own(knowing):
    image = picture()
    image[40:80, 60:80, 1] = 255
    plain = mien.detect(image, model=knowing)
    with (knowing / "model.toml").open("a") as manifest:
        manifest.write('\n[landmarker]\nfile = "landmarks.onnx"\nmirrored = true')
    mirrored = mien.detect(image, model=knowing)
    assert mirrored.attrs["model_hash"] != plain.attrs["model_hash"]
    assert mirrored["visibility"].values.ravel() == pytest.approx([0, 1, 1, 1], abs=0.07)
    np.testing.assert_allclose(mirrored["position"], plain["position"], atol=0.1)


def test_a_picture_is_also_read_mirrored_and_a_frame_is_not(tmp_path):
    folder = make_species(tmp_path / "lopsided")
    save_landmarks(folder / "landmarks.onnx", USUAL, text=LANDMARKS.replace(" 0,0,", " 0.1,0,"))
    filmed = mien.detect([picture()], fps=25, model=folder)
    assert nose(filmed)[0, 0] > 79.5 + 4
    assert nose(mien.detect(picture(), model=folder))[0, 0] == pytest.approx(79.5, abs=0.5)


def test_a_refiner_that_strays_in_one_of_two_readings_is_not_followed(tmp_path):
    manifest = 'format = 2\n[refiner]\nfile = "lured.onnx"\nmirrored = true'
    folder = make_species(tmp_path / "refined", manifest)
    # Green on the crop's left, and only there, draws all its points away.
    lure = """green_side = MatMul (green, sides)
        lured = Gather <axis = 1> (green_side, first)
        found = Add (shape, centre)
        points = Add (found, lured)"""
    text = LANDMARKS.replace("points = Add (shape, centre)", lure)
    text = text.replace("float[1] one", "int64[1] first = {0}, float[1] one")
    save_landmarks(folder / "lured.onnx", ["points"], text=text)
    for left in (60, 80):
        image = picture()
        image[40:80, left : left + 20, 1] = 255
        assert nose(mien.detect(image, model=folder))[0] == pytest.approx([79.5, 59.5], abs=0.5)


def test_a_refiner_needs_only_points_and_has_its_own_margin_and_share(tmp_path):
    manifest = 'format = 2\n[refiner]\nfile = "wide.onnx"\nmargin = 1.5\nshare = 0.25'
    folder = make_species(tmp_path / "refined", manifest)
    save_landmarks(folder / "wide.onnx", ["points"], reach="0.4")
    plain, refined = (mien.detect(picture(), model=m) for m in (FORMAT_1, folder))
    eyes = [np.diff(t["position"][0, 0, :2, 0]).item() for t in (plain, refined)]
    own = eyes[0] * (0.4 / 0.25) * (1.5 / 1.2)
    assert eyes[1] == pytest.approx(0.75 * eyes[0] + 0.25 * own, rel=1e-3)
    xr.testing.assert_equal(refined["confidence"], plain["confidence"])


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("format = 3", "newer mien"),
        ('detector = "detector.onnx"', "must be a table"),
        ('[landmarks]\nfile = "landmarks.onnx"', r"\[landmarks\] is not one of"),
        ('[detector]\nrunner = "os.system"', "must be onnx_detector or yunet"),
        ('[detector]\nfile = "gone.onnx"', "it has no gone.onnx"),
        ('[detector]\nfiel = "detector.onnx"', 'has "fiel"'),
        ("[landmarker]\nmirrored = true", "names no file"),
        ('[refiner]\nfile = "landmarks.onnx"\nshare = "half"', "cannot have share"),
        ('[refiner]\nfile = "landmarks.onnx"\nshare = 60', "share of 0 to 1"),
        ('states = ["shut"]', r'"states" has shape \[1, 2\]'),
        ('scheme = "dog"', r'"points" has shape \[1, 4, 2\]'),
        ('[landmarker]\nfile = "detector.onnx"', 'no output "points"'),
    ],
)
def test_a_faulty_manifest_is_explained(knowing, manifest, message):
    (knowing / "model.toml").write_text(manifest)
    with pytest.raises(mien.MienError, match=message):
        mien.load_model(knowing)


def test_a_detector_folder_needs_no_manifest(tmp_path):
    shutil.copy(FORMAT_1 / "detector.onnx", tmp_path)
    borrowed = mien.detect(picture(), detector=tmp_path, landmarker=FORMAT_1)
    xr.testing.assert_equal(borrowed, mien.detect(picture(), model=FORMAT_1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": FORMAT_1, "species": "human"}, "leave out species"),
        ({"model": "accurate", "landmarker": "off"}, "landmarker is off"),
        ({"species": "cat"}, "Choose dog or human"),
        ({"device": "gpu"}, "cpu"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(mien.UsageError, match=message):
        mien.detect(picture(), **options)


def test_cuda_libraries_are_loaded_before_the_session(monkeypatch):
    calls, cuda = [], networks.PROVIDERS["cuda"]

    def session(*arguments):
        calls.append("session")
        return type("Session", (), {"get_providers": lambda: [cuda]})

    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [cuda])
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr("onnxruntime.InferenceSession", session)
    networks.open_session(FORMAT_1 / "detector.onnx", "cuda")
    assert calls == ["preload", "session"]
