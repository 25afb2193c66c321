import numpy as np
import pytest
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

import mien
from mien.core.tracks import POSE_SIGNS, build_tracks, signal
from mien.media.images import read_image
from mien.media.video import read_frames
from mien.plot.faces import pose_axes


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def dog():
    scheme = mien.load_scheme("dog")
    points = np.tile(50 * scheme.shape[:, :2].T + 100, (30, 1, 1))
    points[:, 0, scheme.points.index("left_ear_tip")] += np.arange(30)
    pose = signal(
        np.tile([[40], [0], [0]], (30, 1, 1)),
        "angle",
        ["yaw", "pitch", "roll"],
        units="degrees",
        positive=POSE_SIGNS,
    )
    units = signal(np.full((30, 2, 1), 0.7), "unit", ["AU01", "$x^$"], units="probability")
    return build_tracks(
        time=np.arange(30) / 25, position=points[..., None], scheme=scheme, software="t",
        source="c", signals={"head_pose": pose, "action_units": units},
    )  # fmt: skip


def test_timeseries_breaks_at_gaps_and_cuts(ax):
    coords = {"time": np.arange(7.0), "segment": ("time", [0, 0, 0, 0, 0, 1, 1])}
    assert (
        mien.plot.timeseries(xr.DataArray([1, 2, np.nan, 4, 5, 6, 7], coords, "time"), ax=ax) is ax
    )
    drawn = ax.lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, [1, 2, np.nan, np.nan, 4, 5, np.nan, 6, 7, np.nan])
    assert ax.collections[0].get_paths()[0].get_extents().intervalx.tolist() == [1, 3]


def test_spectrogram_peaks_at_the_frequency_and_leaves_gaps_blank(ax):
    time = np.arange(250) / 25
    wave = xr.DataArray(
        np.where(abs(time - 5) < 1, np.nan, np.sin(6 * np.pi * time)), {"time": time}
    )
    shown = mien.plot.spectrogram(wave, [1, 3, 9], ax=ax).collections[0].get_array()
    assert shown.mean(axis=1).argmax() == 1
    assert shown.mask[:, 105:145].all()


def test_detections_draw_the_pose_and_the_bars(dog, ax):
    assert mien.plot.detections(dog, np.zeros((200, 200, 3), np.uint8), ax=ax) is ax
    forward = np.diff(ax.lines[-1].get_xydata(), axis=0)[0]
    assert forward[0] > 10 and forward[1] == pytest.approx(0)
    assert [bar.get_width() for bar in ax.figure.axes[1].patches] == pytest.approx([0.7, 0.7])
    ax.figure.draw_without_rendering()
    with pytest.raises(mien.UsageError, match="outside the clip"):
        mien.plot.detections(dog, time=60, ax=ax)


def test_pose_axes_follow_the_signs():
    assert pose_axes(np.array([0, 30, 0]))[2] == pytest.approx([0, -0.5])  # nose up
    assert pose_axes(np.array([0, 0, 30]))[1][0] == pytest.approx(0.5)  # crown to subject's left


def test_face_heatmap_marks_the_region_that_moves(dog, ax):
    mien.plot.face_heatmap(dog, ax=ax)
    moving = [text for text in ax.texts if float(text.get_text()) > 0]
    assert len(moving) == 1
    assert moving[0].get_position()[0] > np.mean(ax.get_xlim())  # the dog's left


def test_twenty_lines_look_different_and_are_all_named(ax):
    names = [f"AU{number:02}" for number in range(20)]
    units = xr.DataArray(np.ones((3, 20)), {"time": [0, 1, 2], "unit": names})
    mien.plot.timeseries(units[:, :15], ax=ax)
    mien.plot.timeseries(units[:, 15:], ax=ax)
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 20
    assert [text.get_text() for text in ax.get_legend().texts] == names


def test_each_value_is_printed_on_its_own_region(ax):
    human = mien.load_scheme("human")
    position = np.tile(50 * human.shape[:, :2].T[..., None], (2, 1, 1, 1))
    tracks = build_tracks(time=[0, 1], position=position, scheme=human, software="t", source="c")
    regions = list(human.regions)[1:]
    mien.plot.face_heatmap(tracks, {name: number for number, name in enumerate(regions)}, ax=ax)
    assert len(ax.texts) == len(regions)
    colour_of = {tuple(patch.get_facecolor()): patch for patch in ax.patches}
    for text in ax.texts:
        under = [p for p in ax.patches if np.isclose(p.get_xy(), text.get_position()).all(1).any()]
        under += [p for p in ax.patches if p.get_path().contains_point(text.get_position())]
        uppermost = max(under, key=list(ax.patches).index)
        shade = colormaps["YlOrRd"](float(text.get_text()) / (len(regions) - 1))
        assert colour_of[shade] is uppermost


def in_profile(tracks):
    """The face is too far round for its confidence, and the left ear is hidden."""
    hidden = tracks["keypoint"].str.startswith("left_ear")
    return tracks.assign(
        visibility=xr.ones_like(tracks["confidence"]).where(~hidden, 0.1),
        view=xr.full_like(tracks["status"], 3),
        face_confidence=0.1 * tracks["face_confidence"],
    )


def test_detections_show_a_profile_and_ring_its_hidden_points(dog, ax):
    mien.plot.detections(in_profile(dog), ax=ax)
    dots, rings = (line.get_xydata() for line in ax.lines if line.get_marker() in ".o")
    assert (np.isfinite(dots).all(1).sum(), len(rings)) == (39, 7)
    assert (ax.texts[0].get_text(), ax.patches[0].get_linestyle()) == ("#1 profile", "-")


def test_an_overlay_colours_a_profile_but_not_its_hidden_points(dog, tmp_path):
    Image.new("RGB", (640, 640)).save(tmp_path / "dog.png")
    photo = dog.isel(time=[0]).assign(position=lambda tracks: 3 * tracks["position"])

    def colour_at(tracks, point):
        mien.plot.write_overlay(tracks, tmp_path / "dog.png", tmp_path / "drawn.png")
        x, y = photo["position"].sel(keypoint=point).values.ravel().round().astype(int)
        return read_image(tmp_path / "drawn.png")[y, x].tolist()

    assert np.ptp(colour_at(photo, "left_ear_tip")) > 100
    assert colour_at(in_profile(photo), "left_ear_tip") == [0, 0, 0]
    assert colour_at(in_profile(photo), "right_ear_tip") == colour_at(photo, "right_ear_tip")
    doubtful = in_profile(photo).drop_vars("view")
    assert np.ptp(colour_at(doubtful, "right_ear_tip")) == 0
    with pytest.raises(mien.UsageError, match="would replace"):
        mien.plot.write_overlay(photo, tmp_path / "dog.png", tmp_path / "dog.png")
    with pytest.raises(mien.InputError, match="its size"):
        colour_at(photo.assign_attrs(width=320, height=320), "chin")


def test_an_overlay_keeps_the_tracks_times(dog, dog_clip, tmp_path):
    retimed = dog.isel(time=[0, 2, 4]).assign_coords(time=[1.5, 1.6, 1.7])
    mien.plot.write_overlay(retimed, dog_clip[0], tmp_path / "drawn.mp4")
    shown = [frame.time for frame in read_frames(tmp_path / "drawn.mp4")]
    assert shown == pytest.approx([0, 1.6, 1.7], abs=1e-3)
