"""Which dog is which in real videos, as read from overlays."""

import numpy as np
import pytest

import mien
from mien.media.video import read_frames
from mien.tracking.subjects import SEVERAL, choose_subject, with_joins


@pytest.fixture
def videos(shared):
    return shared / "data/dog_videos"


def centres(tracks):
    """(time, individual) x of each face, as a share of the picture's width."""
    return tracks["box"].sel(edge=["left", "right"]).mean("edge").values / tracks.attrs["width"]


def test_a_second_dog_that_is_seldom_clear_is_asked_about_and_keeps_its_number(videos):
    path = videos / "two_dogs_grass_watermark.mp4"
    tracks = with_joins(mien.detect(path, rate=12))
    assert choose_subject(tracks).doubt == SEVERAL
    assert choose_subject(tracks, asked="9").doubt.startswith('it has no individual "9", only 1, 2')
    small = [frame.whole(480)[0] for frame in read_frames(path, indices=range(100, 300, 4))]
    for version in (tracks, mien.detect(small, fps=6.25)):
        white, brown = centres(version).T[:2]
        assert np.nanmedian(brown - white) > 0.03


def test_no_window_picks_among_littermates_and_the_two_black_ones_are_not_mixed(videos):
    tracks = with_joins(mien.detect(videos / "pomeranians_many_portrait.mp4"))
    whole, window = (choose_subject(tracks, rows) for rows in (slice(None), slice(27, 82)))
    assert whole.doubt == window.doubt == SEVERAL
    assert whole.candidates[0] == window.candidates[0] == 0
    # One black puppy starts at the far left; the other is at the far right in the third second.
    x = centres(tracks)
    assert not ((x[:30] < 0.3).any(0) & (x[75:100] > 0.75).any(0)).any()


@pytest.mark.parametrize(
    "name", ["beagle_tricks_cut.mp4", "collie_puppy_bowl.mp4", "golden_swimming.webm"]
)
def test_one_dog_is_not_taken_for_several(videos, name):
    tracks = with_joins(mien.detect(videos / name, rate=8))
    (subject,), doubt, _ = choose_subject(tracks)
    assert not doubt
    assert tracks["face_confidence"][:, subject].notnull().mean() > 0.6
