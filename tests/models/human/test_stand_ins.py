"""The pipeline's logic, with stand-ins for the makers' networks: no download and no shared data.

A face is drawn as three dots: red ones on the outer eye corners, and a green one on the chin.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mien
from mien.core.errors import UsageError
from mien.media.frames import Frame
from mien.media.video import write_video
from mien.models.human import downloads, mesh, yunet
from mien.models.human.emotions import anchor_points, emotion_window
from mien.models.human.points import TEXTURED, PointCues

MEAN = np.loadtxt(Path(__file__).with_name("mean_mesh.txt"))
MAPS, SCHEME = mesh.mesh_maps(), mien.load_scheme("human")
MARKS = [*mesh.EYE_CORNERS, 152]
FRAME = Frame.from_rgb(np.full((240, 320, 3), 60, np.uint8))
SHIFTS = mesh.point_shifts()
POINTS = MAPS.points(MEAN) + SHIFTS.on_head(MEAN - MAPS.pose_weights @ MEAN[MAPS.pose_vertices])


def placed(vertices=MEAN):
    return 70 * vertices + (160, 90, 0)


def turned(axis, degrees, vertices=MEAN):
    return placed(Rotation.from_euler(axis, degrees, degrees=True).apply(vertices))


def drawn(*meshes):
    picture = FRAME.planes[0].copy()
    for vertices in meshes:
        for mark, colour in zip(MARKS, [(255, 0, 0)] * 2 + [(0, 255, 0)], strict=True):
            centre = np.round(16 * vertices[mark, :2]).astype(int).tolist()
            cv2.circle(picture, centre, 16 * 5, colour, -1, cv2.LINE_AA, shift=4)
    return picture


def mesh_in(rgb):
    """The mean face, laid on the dots; None without them."""
    red, green = (
        cv2.connectedComponentsWithStats(np.uint8(rgb[..., channel] > 160))[3][1:] @ (1, 1j)
        for channel in (0, 1)
    )
    if (len(red), len(green)) != (2, 1):
        return None
    right, left = red if ((green[0] - red[0]) / (red[1] - red[0])).imag > 0 else red[::-1]
    flat = (right + left) / 2 + (left - right) * (MEAN[:, :2] @ (1, 1j))
    return np.c_[flat.real, flat.imag, abs(left - right) * MEAN[:, 2]]


class LiteStandIn:
    def __init__(self, task, name, inner=()):
        self.name = name

    def __call__(self, values, scale=1.0):
        if self.name == "face_blendshapes":
            return [np.zeros(52)]
        found = mesh_in(values)
        # MediaPipe counts from the first pixel's corner.
        return [
            placed() if found is None else np.add(found, (0.5, 0.5, 0)),
            np.array(-20 if found is None else 20),
            np.zeros((1, 32, 32, 64), np.float32),
            np.zeros((1, 16, 16, 128), np.float32),
        ]


class YuNetStandIn:
    """Answers in YuNet's layout, from the cell of stride 16 in which the face's box is centred."""

    def run(self, names, feed):
        bgr = feed["input"][0]
        cells = [bgr.shape[1] // s * (bgr.shape[2] // s) for s in yunet.STRIDES]
        outputs = [np.zeros((1, n, width)) for width in (1, 1, 4, 10) for n in cells]
        if (found := mesh_in(bgr[::-1].transpose(1, 2, 0))) is not None:
            found, (kind, presence, box, points) = found[:, :2] / 16, outputs[1::3]
            centre, height = found[[10, 152]].mean(0), np.linalg.norm(found[10] - found[152])
            column, row = corner = centre.astype(int)
            cell = row * (bgr.shape[2] // 16) + column
            kind[0, cell] = presence[0, cell] = 0.95
            box[0, cell] = *(centre - corner), np.log(0.8 * height), np.log(height)
            points[0, cell] = (found[[468, 473, 1, 61, 291]] - corner).ravel()
        return outputs


@pytest.fixture
def stand_ins(monkeypatch):
    # The file only enters the model's hash, which keeps these apart from the real networks.
    monkeypatch.setattr(downloads, "weights_path", lambda weights: Path(__file__))
    monkeypatch.setattr(mesh, "LiteNetwork", LiteStandIn)
    # Dots have no texture, and none is far from a face's usual one.
    blind = replace(SHIFTS, texture_bias=0 * SHIFTS.texture_bias)
    monkeypatch.setattr(mesh, "point_shifts", lambda: blind)
    monkeypatch.setattr(yunet, "open_session", lambda *arguments: YuNetStandIn())


def test_the_68_points_are_the_schemes_face():
    points = (POINTS - POINTS[list(SCHEME.eye_corners)].mean(0)) / SCHEME.iod(POINTS)
    assert np.abs(points - SCHEME.shape).max() < 0.04
    places = MAPS.points(MEAN)
    np.testing.assert_allclose(places[SCHEME.mirror] * (-1, 1, 1), places, atol=1e-3)


def test_shifts_leave_the_gaps_between_lids_and_between_lips_as_the_mesh_has_them():
    rng = np.random.default_rng(0)
    cues = PointCues(
        Rotation.random(rng=rng).as_matrix(), MEAN, rng.normal(size=(len(TEXTURED), 192))
    )
    upper, lower = SHIFTS(cues)[np.transpose([*SCHEME.lids, (61, 67), (62, 66), (63, 65)])]
    np.testing.assert_allclose(upper, lower, atol=1e-9)


def test_textures_are_read_where_the_points_are():
    """Each cell holds its own middle, in the network's pixels."""
    textures = {
        name: (np.dstack(np.mgrid[:side, :side][::-1]) + 0.5) * mesh.SIZE / side
        for name, side in zip(mesh.TEXTURES, (32, 16), strict=True)
    }
    window = mesh.mesh_window(turned("z", 30))
    seen = mesh.textures_at(textures, window, window.to_picture(np.array([[0.5, 0.5], [0.1, 0.8]])))
    np.testing.assert_allclose(seen, [[128, 142] * 2, [64, 190] * 2], atol=1e-3)


@pytest.mark.parametrize(
    ("axis", "angle", "nose_moves"), [("y", 0, (1, 0)), ("x", 1, (0, -1)), ("z", 2, (-1, 0))]
)
def test_pose_is_the_turn_in_degrees_with_the_stated_signs(axis, angle, nose_moves):
    """To the person's left, up, and the crown toward their left shoulder."""
    vertices = turned(axis, 20 if axis == "z" else -20)
    assert (vertices[1, :2] - placed()[1, :2]) @ nose_moves > 5
    expected = np.eye(3)[angle] * 20 / (1, MAPS.pitch_gain, 1)
    np.testing.assert_allclose(MAPS.angles(MAPS.head(vertices)), expected, atol=0.1)


def test_gaze_follows_the_irises_and_is_missing_with_shut_eyes():
    def gaze(vertices):
        return MAPS.gaze(vertices, MAPS.head(vertices))

    aside, shut = MEAN.copy(), MEAN.copy()
    aside[mesh.IRISES, 0] += mesh.EYEBALL_RADIUS * np.sin(np.radians(20))
    shut[[159, 386]] = MEAN[[145, 374]]
    assert np.abs(gaze(placed())).max() < 3
    assert gaze(placed(aside))[0] == pytest.approx(20, abs=1)
    assert gaze(turned("y", -25))[0] == pytest.approx(25, abs=1)
    assert np.isnan(gaze(placed(shut))).all()


def test_the_emotion_crop_is_level_and_the_same_wherever_the_face_is():
    def seen(vertices):
        points = MAPS.points(vertices)[:, :2]
        return emotion_window(points[anchor_points(SCHEME)]).to_unit(points)

    plain = seen(placed())
    np.testing.assert_allclose(seen(0.4 * turned("z", 35) + 50), plain, atol=1e-6)
    assert plain[17:].min() > 0 and plain[17:].max() < 1  # brows to lips
    assert np.ptp(plain[17:, 0]) > 0.75
    assert plain[36, 1] == pytest.approx(plain[45, 1])


@pytest.mark.parametrize("roll", [0, -40])
def test_the_detectors_cells_become_the_window_that_the_mesh_wants(stand_ins, roll):
    vertices, detector = turned("z", roll), yunet.YuNet(Path())
    (window,) = detector(Frame.from_rgb(drawn(vertices)), thorough=True)
    wanted = mesh.mesh_window(vertices)
    assert window[:2] == pytest.approx(wanted[:2], abs=0.05 * wanted.side)
    assert window.side == pytest.approx(wanted.side, rel=0.1)
    assert np.degrees(window.roll) == pytest.approx(roll, abs=1)
    assert not detector(FRAME, thorough=True)


def test_without_flow_the_mesh_is_the_same_and_e_is_missing(stand_ins):
    pictures = [drawn(turned("z", n)) for n in range(30)]
    plain, bare = (
        mien.detect(pictures, fps=25, species="human", mesh=True, flow=choice)
        for choice in ("default", "OFF")
    )
    np.testing.assert_array_equal(bare["mesh"], plain["mesh"])
    assert bare.attrs["source_software"] == plain.attrs["source_software"] + ", no flow"
    result = mien.dynamics(bare).iloc[0]
    assert np.isnan(result["E_face"]) and result["D_face"] > 0
    with pytest.raises(UsageError, match='flow must be "default" or "off"'):
        mien.detect(pictures[0], species="human", flow=False)


@pytest.mark.parametrize("model", ["fast", "accurate"])
def test_the_manifest_tracks_a_person_with_every_output(stand_ins, tmp_path, model):
    meshes = [turned("z", 3 * n) + np.array([2 * n, n, 0]) for n in range(6)]
    pictures = [*map(drawn, meshes), drawn(), drawn()]
    write_video(tmp_path / "clip.mp4", ((n / 10, p) for n, p in enumerate(pictures)), fps=10)
    tracks = mien.detect(tmp_path / "clip.mp4", species="human", model=model, mesh=True)
    seen = tracks.squeeze("individual").isel(time=slice(6))
    truth = np.array([(turned("z", 3 * n, POINTS)[:, :2] + (2 * n, n)).T for n in range(6)])
    assert np.abs(seen["mesh"].values[..., :2] - np.array(meshes)[..., :2]).mean() < 0.4
    assert np.abs(seen["position"].values - truth).mean() < 1
    np.testing.assert_allclose(seen["head_pose"].sel(angle="roll"), 3 * np.arange(6), atol=1)
    np.testing.assert_allclose(seen["emotions"].sum("emotion"), 1, atol=1e-5)
    assert seen["unit_confidence"].sel(unit=["AU04", "AU12", "AU43"]).notnull().all()
    assert tracks["position"][6:].isnull().all() and tracks["gaze"][6:].isnull().all()
