import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import mien
from mien.core.tracks import POSE_SIGNS, build_tracks, signal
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
