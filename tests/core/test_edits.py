import numpy as np
import pytest
import xarray as xr

import mien
from mien.core.edits import Action, Edit, apply_edits, places, recording_of, revised
from mien.core.errors import InputError, collecting_notices
from mien.core.events import Bouts
from mien.core.tracks import build_tracks
from mien.io.edits import change_edits, read_edits

DOG = mien.load_scheme("dog")
LEFT, RIGHT = 200, 600


def dogs(*across, fps=25, scale=1):
    """A face for each list of x positions, with NaN where it is absent."""
    shift = np.stack([across, 200 + 0 * np.array(across)]).transpose(2, 0, 1)[:, :, None]
    position = scale * (100 * DOG.shape[:, :2].T[None, ..., None] + shift)
    time, size = np.arange(len(position)) / fps, {"width": 800 * scale}
    return build_tracks(
        time=time, position=position, scheme=DOG, software="", source="", attrs=size
    )


def edit(action, time, x, **cells):
    return Edit("a.mp4", action, time=time, x=x, y=210.0, **cells)


def where(tracks):
    return dict(
        zip(
            tracks["individual"].values, places(tracks, slice(None))[0][:, 0].T.round(), strict=True
        )
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_swap_is_mended_whatever_the_numbering(order):
    swapped = dogs(*[[LEFT] * 20 + [RIGHT] * 20, [RIGHT] * 20 + [LEFT] * 20][::order])
    before = swapped.copy(deep=True)
    edits = [edit(Action.SPLIT, 0.8, x) for x in (LEFT, RIGHT)]
    edits += [edit(Action.JOIN, 0, x, to_time=1.5, to_x=x, to_y=210) for x in (LEFT, RIGHT)]
    result = apply_edits(swapped, edits)
    assert not result.unplaced
    assert [set(xs) for xs in where(result.tracks).values()] == [{LEFT}, {RIGHT}][::order]
    assert np.flatnonzero(np.diff(result.tracks["segment"].values[:, 0])).tolist() == [19]
    xr.testing.assert_identical(swapped, before)

    # Better tracks, which never swapped, come out the same.
    mended = apply_edits(dogs([LEFT] * 40, [RIGHT] * 40), edits).tracks
    assert [set(xs) for xs in where(mended).values()] == [{LEFT}, {RIGHT}]


def test_what_cannot_be_placed_is_named_and_not_applied():
    two = dogs([LEFT] * 40, [RIGHT] * 40)
    edits = {
        edit(Action.JOIN, 0, LEFT, to_time=1, to_x=RIGHT, to_y=210): "both faces are seen",
        edit(Action.PICK, 0, 400): "no face is at its place",
        edit(Action.HIDE_POINT, 0.02, LEFT, what="chin"): "not tracked in the frame",
        edit(Action.REGION, 0, LEFT, what="tail"): 'no region "tail"',
        edit(Action.PICK, 0, LEFT, recording="9.000 s, 226 frames, 800 px"): "9.0 s of footage",
    }
    result = apply_edits(two, edits)
    assert all(why in result.unplaced[one] for one, why in edits.items())
    xr.testing.assert_equal(result.tracks[list(two)], two)


def test_an_edit_follows_footage_that_was_retimed_and_resized():
    first = dogs([LEFT] * 100)
    moved = edit(
        Action.MOVE_POINT, 2, LEFT, what="chin", to_x=7, to_y=9, recording=recording_of(first)
    )
    later = dogs([LEFT] * 100, fps=200, scale=2)
    chin = apply_edits(later, [moved]).tracks["position"].sel(keypoint="chin").values[..., 0]
    assert chin[50].tolist() == [14, 18]
    assert (chin != later["position"].sel(keypoint="chin").values[..., 0]).sum() == 2


def test_events_are_revised_for_their_own_face_only():
    two = dogs([LEFT] * 100, [RIGHT] * 100)
    found = Bouts(np.array([[0.2, 0.4], [1, 1.2], [2, 2.2]]), np.full(3, 0.7), np.array([[0, 3.0]]))
    spans = {
        Action.REJECT_EVENT: {"start": 0.24, "end": 0.44},
        Action.ACCEPT_EVENT: {"start": 1, "end": 1.2},
        Action.MOVE_EVENT: {"start": 2, "end": 2.2, "to_start": 1.8, "to_end": 2.1},
        Action.ADD_EVENT: {"start": 3.5, "end": 3.6},
    }
    edits = [edit(action, 0, LEFT, what="blink", **span) for action, span in spans.items()]
    own, other = (revised({"blink": found}, two, face, edits)["blink"] for face in (0, 1))
    assert own.spans.tolist() == [[1, 1.2], [1.8, 2.1], [3.5, 3.6]]
    assert own.confidence.tolist() == [1, 1, 1]
    assert own.seen.tolist() == [[0, 3], [3.5, 3.6]]
    assert other is found
    typed = [
        edit(Action.ADD_EVENT, 0, LEFT, what=w, start=2.5, end=2.6) for w in ("Blink.", "blnk")
    ]
    with collecting_notices() as notes:
        assert len(revised({"blink": found}, two, 0, typed)["blink"].spans) == 4
    assert notes == ['"blnk" is not looked for, so its edits are unused']


def test_the_file_keeps_text_as_text_and_what_a_spreadsheet_did_to_it(tmp_path):
    path = tmp_path / "edits.csv"
    path.write_text("File;Action;Start;End;Who\n\na.mp4;Leave out stretch;1,250;2,5;Ann\n")
    change_edits(path, add=[Edit("犬.mp4", Action.CLIP, start=12.345, reason='=1+1, "so"')])
    first, second = read_edits(path)
    assert (first.action, first.start, first.end) == (Action.STRETCH, 1.25, 2.5)
    assert (second.file, second.start, second.reason) == ("犬.mp4", 12.345, '=1+1, "so"')
    assert "'=1+1" in path.read_text("utf-8")
    change_edits(path, remove=[second.row])
    assert len(read_edits(path)) == 1
    assert "Ann" in path.read_text("utf-8")

    path.write_text(
        "file,action,start,end\na,erase,,\na,leave out stretch,3,\na,leave out clip,3,2"
    )
    with pytest.raises(InputError, match=r'(?s)row 2: action is "erase".*needs end.*ends before'):
        read_edits(path)
