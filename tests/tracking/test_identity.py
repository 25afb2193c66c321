from dataclasses import replace

import cv2
import numpy as np
import pytest
import xarray as xr

import mien
from mien.core.tracks import Status
from mien.media.frames import Frame
from mien.simulate.heads import SIDE
from mien.simulate.portraits import Motion, Portrait, render_frames
from mien.simulate.scenes import hand, lead, specks
from mien.simulate.spoiling import compress
from mien.tracking.detection import assemble_tracks
from mien.tracking.subjects import choose_subject, with_joins
from mien.tracking.tracker import track

FPS = 12.5
FACES = {breed: Portrait.averaged(breed) for breed in ("beagle", "boston", "corgi")}
HEADS = {name: cv2.resize(face.image, (192, 192))[:, 26:166] for name, face in FACES.items()}
BEAGLE, BOSTON, CORGI = HEADS.values()


def scene(*dogs, wall=128):
    """A 480 x 192 picture with each (head, left edge) drawn in turn."""
    image = np.full((192, 760, 3), wall, np.uint8)
    for head, left in dogs:
        image[:, 140 + left : 280 + left] = head
    return image[:, 140:620]


def tracked(images, **options):
    return mien.detect(images, fps=FPS, **options)


def lefts_of(tracks):
    """(time, individual) left edges of the heads."""
    return tracks["position"].sel(space="x", keypoint="nose_middle").values - 70


def dogs_in_series(tracks, *paths):
    """For each individual, the paths that it plainly follows in some frame."""
    off = np.abs(lefts_of(tracks)[..., None] - np.transpose(paths)[:, None])
    plainly = (off < 10) & (off[..., ::-1] > 25)
    return [set(np.flatnonzero(own)) for own in plainly.any(0)]


def test_a_dog_that_leaves_and_returns_keeps_its_identity_but_not_its_segment():
    tracks = tracked([scene((BEAGLE, 20))] * 6 + [scene()] * 16 + [scene((BEAGLE, 300))] * 8)
    assert tracks.sizes["individual"] == 1
    assert tracks["position"][6:22].isnull().all()
    assert tracks["status"][6, 0] == Status.LOST
    assert tracks["segment"][5, 0] != tracks["segment"][-1, 0]
    assert lefts_of(tracks)[[0, -1], 0] == pytest.approx((20, 300), abs=5)


@pytest.mark.parametrize("learned", [True, False])
@pytest.mark.parametrize("second", ["boston", "corgi"])
def test_a_cut_to_another_dog_in_the_same_place_is_another_individual(second, learned):
    images = [scene((BEAGLE, 170))] * 7 + [scene((HEADS[second], 170))] * 6
    frames = (Frame.from_rgb(image, index=i, time=i / FPS) for i, image in enumerate(images))
    model = mien.load_model() if learned else replace(mien.load_model(), appearance=None)
    tracks = assemble_tracks(track(frames, model), "clip")
    seen = tracks["face_confidence"].notnull().values
    assert seen.T.tolist() == [[True] * 7 + [False] * 6, [False] * 7 + [True] * 6]


def test_a_cut_to_a_plainly_different_dog_is_asked_about():
    tracks = tracked([scene((BEAGLE, 170))] * 8 + [scene((BOSTON, 170), wall=30)] * 8)
    assert "several faces" in choose_subject(with_joins(tracks)).doubt


def test_one_dog_in_other_light_after_a_cut_is_the_subject_throughout():
    dusk = cv2.GaussianBlur((BEAGLE[:, ::-1] * (0.6, 0.6, 0.7)).astype(np.uint8), (0, 0), 1.2)
    tracks = with_joins(tracked([scene((BEAGLE, 20))] * 8 + [scene((dusk, 300), wall=30)] * 8))
    (subject,), doubt, _ = choose_subject(tracks)
    assert not doubt
    assert tracks["face_confidence"][:, subject].notnull().all()
    assert len(np.unique(tracks["segment"][:, subject])) == 2


def test_two_dogs_that_cross_are_each_one_individual():
    path = np.arange(0, 341, 17)
    tracks = tracked([scene((BOSTON, 340 - left), (BEAGLE, left)) for left in path])
    assert sorted(map(list, dogs_in_series(tracks, path, 340 - path))) == [[0], [1]]
    assert np.isfinite(lefts_of(tracks)[[0, -1]]).all()


@pytest.mark.parametrize("way", ["cross", "turn back", "run past"])
def test_twins_that_meet_are_never_merged(way):
    out = np.arange(0, 341, 13)
    front = {"cross": out, "turn back": 169 - abs(out - 169), "run past": 3 * out // 2 - 100}[way]
    back = np.full_like(out, 170) if way == "run past" else 340 - front
    tracks = tracked([scene((BEAGLE, b), (BEAGLE, f)) for b, f in zip(back, front, strict=True)])
    series = dogs_in_series(tracks, front, back)
    assert {0} in series and {1} in series and {0, 1} not in series
    assert "several faces" in choose_subject(with_joins(tracks)).doubt


@pytest.mark.parametrize("effect", [lead, specks, hand])
@pytest.mark.parametrize("breed", ["beagle", "boston"])
def test_what_passes_in_front_of_a_dog_does_not_break_its_track(breed, effect):
    picture = cv2.resize(FACES[breed].image, (SIDE, SIDE))
    tracks = tracked([effect(picture.copy(), time) for time in np.arange(18) / FPS])
    assert tracks["status"].values.T.tolist() == [[Status.FOUND] + [Status.FOLLOWED] * 17]


@pytest.mark.parametrize("leap", [True, False])
def test_a_look_alike_that_takes_a_dogs_place_is_another_individual(leap):
    """The two have one coat and a like look; only the leap of the points tells of the swap."""
    model = mien.load_model()

    def landmarker(frame, window):
        face = model.landmarker(frame, window)
        return replace(face, points=face.points + 8 * (leap and frame.index >= 10))

    def appearance(frame, face):
        return np.array([1.1 * (frame.index >= 10), 0])

    frames = (Frame.from_rgb(scene((BEAGLE, 170)), index=i, time=i / FPS) for i in range(20))
    swapping = replace(model, landmarker=landmarker, appearance=appearance)
    tracks = assemble_tracks(track(frames, swapping), "clip")
    seen = tracks["face_confidence"].notnull().values
    first, second = [True] * 10 + [False] * 10, [False] * 10 + [True] * 10
    assert seen.T.tolist() == ([first, second] if leap else [[True] * 20])
    assert bool(choose_subject(with_joins(tracks)).doubt) == leap


def test_a_second_dog_that_comes_and_goes_within_a_second_is_noticed():
    alone, both = scene((BEAGLE, 10)), scene((BEAGLE, 10), (BOSTON, 330))
    tracks = tracked([alone] * 2 + [both] * 10 + [alone] * 8)
    assert tracks["face_confidence"].count("time").values.tolist() == [20, 6]


def test_twins_apart_keep_their_own_tracks_through_a_blink_of_the_tracker():
    both, one = scene((BEAGLE, 10), (BEAGLE, 330)), scene((BEAGLE, 10))
    tracks = tracked([both] * 6 + [one] * 2 + [both] * 7)
    assert lefts_of(tracks)[[0, -1]] == pytest.approx(np.array([[10, 330]] * 2), abs=5)


@pytest.mark.parametrize(("gap", "wall"), [(0, 30), (6, 128)])
def test_dogs_that_change_places_unseen_lose_no_frame(gap, wall):
    before, after = scene((CORGI, 0), (BOSTON, 300)), scene((BOSTON, 0), (CORGI, 300), wall=wall)
    lefts = lefts_of(tracked([before] * 7 + [scene()] * gap + [after] * 8))
    assert lefts[[0, -1]] == pytest.approx(np.array([[300, 0], [0, 300]]), abs=5)
    assert (np.isfinite(lefts).sum(0) >= (15 if gap == 0 else 13)).all()


def test_one_double_reading_does_not_split_a_dog_for_good():
    images = [scene((BEAGLE, 10), (BEAGLE, 330))] + [scene((BEAGLE, 10))] * 6 + [scene()] * 15
    tracks = tracked(images + [scene((BEAGLE, 170))] * 8)
    assert tracks.sizes["individual"] == 1


def test_numbers_survive_trimming_and_recompression():
    def first_dog(images):
        tracks = mien.detect(images, fps=2)
        assert tracks.sizes["individual"] == 2
        return round(np.nanmedian(lefts_of(tracks)[:, 0]), -2)

    # Each dog in turn is on screen a little longer than the other.
    film = [scene((CORGI, 300))] + [scene((BEAGLE, 0), (CORGI, 300))] * 7 + [scene((BEAGLE, 0))]
    rough = [compress(image, 25) for image in film]
    assert first_dog(film[1:]) == first_dog(film[:-1]) == first_dog(rough)
    # After they have changed sides, the same dog is first.
    before, after = ([scene((CORGI, left), (BOSTON, 300 - left))] * 5 for left in (0, 300))
    assert (first_dog(before), first_dog(after)) == (300, 0)
    xr.testing.assert_equal(
        tracked(before, max_faces=1)["position"], tracked(before)["position"][..., :1]
    )


def filmed(breed, motion, frames):
    images = render_frames(FACES[breed], motion, np.arange(frames) / FPS, (192, 192))
    return [image[:, 26:166] for image in images]


def test_a_picture_is_not_the_subject_beside_a_dog_but_a_sleeping_dog_alone_is():
    picture = filmed("corgi", Motion(noise=2), 32)
    visitor = filmed("beagle", Motion(blinks=(0.4,), left_ear=0.1), 8)
    images = [scene((head, 0)) for head in picture]
    alone = tracked(images)
    assert choose_subject(with_joins(alone)) == ([0], "", [])
    images[:8] = [scene((a, 0), (b, 320)) for a, b in zip(picture, visitor, strict=False)]
    tracks = tracked(images)
    assert tracks["still"].values.tolist() == [0, 1]
    assert np.nanmedian(lefts_of(tracks)[:, 0]) == pytest.approx(320, abs=15)
    note = "face 1 was measured; face 2 never moves, and was taken for a picture"
    assert choose_subject(with_joins(tracks)) == ([0], "", [note])
