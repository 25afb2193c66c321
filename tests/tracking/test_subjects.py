import numpy as np
import pytest

import mien
from mien.core.tracks import Status, build_tracks
from mien.tracking.subjects import SEVERAL, choose_subject, with_joins

DOG = mien.load_scheme("dog")


def recording(*spans, presumed=None, still=None, frames=250):
    """25 Hz tracks. Each individual is (first, stop, confidence), with its index in its points."""
    seen = np.full((frames, len(spans)), np.nan)
    for index, (first, stop, confidence) in enumerate(spans):
        seen[first:stop, index] = confidence
    position = 100 * DOG.shape[:, :2].T[..., None] + (0 * seen + range(len(spans)))[:, None, None]
    time = np.arange(frames) / 25
    tracks = build_tracks(
        time=time, position=position, face_confidence=seen, scheme=DOG, software="", source="a"
    )
    if presumed:
        still = still or [0] * len(spans)
        tracks = tracks.assign(presumed=("individual", presumed), still=("individual", still))
    return tracks


def test_a_second_face_that_is_clearly_seen_for_a_moment_is_asked_about():
    assert choose_subject(recording((0, 250, 0.9), (100, 115, 0.9))) == ([0, 1], SEVERAL, [])


def test_a_second_head_in_profile_is_asked_about():
    tracks = recording((0, 250, 0.9), (100, 175, 0.0))
    tracks["view"] = 3 * tracks["face_confidence"].notnull()
    assert choose_subject(tracks).doubt == SEVERAL


@pytest.mark.parametrize("glimpse", [(100, 105, 0.9), (100, 200, 0.3)])
def test_a_glimpse_of_another_face_is_passed_over_with_a_note(glimpse):
    candidates, doubt, notes = choose_subject(recording(glimpse, (0, 250, 0.9)))
    assert (candidates, doubt) == ([1], "")
    assert notes == ["face 2 was measured; face 1 is seen only briefly or unclearly"]


def test_a_window_cannot_move_the_choice_to_a_companion():
    together = recording((0, 150, 0.9), (120, 250, 0.9))
    for rows in (slice(0, 50), slice(200, 250)):
        assert choose_subject(together, rows) == ([0, 1], SEVERAL, [])
    glimpse = recording((0, 150, 0.9), (200, 205, 0.9))
    assert choose_subject(glimpse, slice(190, 250)).candidates == [0]


def test_of_dogs_filmed_in_turn_a_window_means_the_one_in_it():
    in_turn = recording((0, 100, 0.9), (150, 250, 0.9))
    candidates, doubt, notes = choose_subject(in_turn, slice(140, 250))
    assert (candidates, doubt) == ([1], "")
    assert "face 1 is seen only outside" in notes[0]


def test_a_wrong_number_is_answered_with_all_that_exist():
    tracks = with_joins(recording((0, 200, 0.9), (210, 213, 0.9), presumed=[1, 1]))
    assert choose_subject(tracks, asked="3") == ([0, 1], 'it has no individual "3", only 1, 2', [])


def test_a_still_face_beside_an_unclear_one_is_asked_about():
    tracks = recording((50, 95, 0.3), (0, 250, 0.9), presumed=[1, 2], still=[0, 1])
    assert choose_subject(tracks) == ([0, 1], SEVERAL, [])


def test_max_faces_and_an_empty_recording():
    tracks = recording((0, 250, 0.9)).assign_attrs(individuals_beyond_max_faces=2)
    assert "left out 2 more" in choose_subject(tracks).notes[0]
    assert choose_subject(with_joins(recording((0, 0, 0.9), presumed=[1]))) == ([0], "", [])


def test_pieces_presumed_to_be_one_dog_are_joined_frame_by_frame():
    spans = (0, 100, 0.9), (0, 250, 0.9), (100, 200, 0.8)
    pieces = recording(*spans, presumed=[1, 2, 1], still=[0, 1, 0])
    tracks = with_joins(pieces)
    (subject,), doubt, notes = choose_subject(tracks)
    joined = tracks.isel(individual=subject)
    assert (joined["individual"].item(), doubt, len(notes)) == ("1+3", "", 2)
    assert joined["face_confidence"].values[99:101] == pytest.approx([0.9, 0.8])
    assert np.diff(joined["position"].values[[99, 100], 0, 0]) == pytest.approx(2)
    assert np.flatnonzero(np.diff(joined["segment"])).tolist() == [99, 199]
    assert joined["status"][220] == Status.NO_FACE
    # The jump from one piece to the next is no movement.
    assert mien.dynamics(tracks.isel(individual=[subject]))["D_face"].item() < 1e-3
    assert choose_subject(tracks, asked="3").candidates == [2]
    assert tracks.isel(individual=slice(3)).identical(pieces)


def test_a_second_dog_forbids_presuming_but_the_user_may_join():
    pieces = recording((0, 100, 0.9), (0, 250, 0.9), (150, 250, 0.9), presumed=[1, 2, 1])
    tracks = with_joins(pieces, ["", "3 + 1", "1+2"])
    assert tracks["individual"].values.tolist() == ["1", "2", "3", "1+3"]
    assert choose_subject(tracks) == ([0, 1, 2], SEVERAL, [])
    assert choose_subject(tracks, asked="3 + 1") == ([3], "", [])
    assert "at the same time" in choose_subject(tracks, asked="1+2").doubt


def test_a_study_measures_the_join(tmp_path):
    mien.write(recording((0, 100, 0.9), (130, 250, 0.9), presumed=[1, 1]), tmp_path / "rex.nc")
    study = mien.study.run_study([tmp_path / "rex.nc"], out=tmp_path / "results")
    assert study.clips[["individual", "excluded"]].values.tolist() == [["1+2", ""]]
    assert study.clips["coverage"].item() > 0.7
    assert any("taken for one" in warning for warning in study.warnings)
