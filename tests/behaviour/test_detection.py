import numpy as np
import pytest
import xarray as xr

import mien
from mien.core.errors import InputError, UsageError, collecting_notices
from mien.core.events import bouts_in
from mien.core.tracks import build_tracks, signal
from mien.simulate import Motion, render_clip
from mien.simulate.acting import acted_tracks

SCRIPT = {
    "eyes_shut": [(1, 1.2), (3, 5)],
    "tongue_on_lips": [(6, 6.2), (6.4, 6.6), (7.2, 7.4)],
    "mouth_open": [(8, 11), (12, 13.6)],
    "tongue_out": [(8, 11)],
    "gape": [(12, 13.6)],
    "ears_back": [(2, 4)],
    "tilt": [(14, 15)],
    "turn": [(16, 18)],
}


def spans(events, behaviour):
    return events[events["behavior"] == behaviour][["start", "end"]].round(2).values.tolist()


def unseen(events, behaviour):
    return spans(events[events["modifiers"].str.contains(behaviour)], "unseen")


def test_every_behaviour_is_found_where_it_was_acted():
    events = mien.find_events(acted_tracks(20, **SCRIPT), "all")
    assert {name: spans(events, name) for name in events["behavior"]} == {
        "blink": [[1, 1.2]],
        "eyes_shut": [[3, 5]],
        "lick": [[6, 6.6], [7.2, 7.4]],
        "pant": [[8, 11]],
        "yawn": [[12, 13.6]],
        "mouth_open": [[8, 11], [12, 13.6]],
        "ears_back": [[2, 4]],
        "head_tilt": [[14, 15]],
        "head_turn": [[16, 18]],
    }
    assert events["confidence"].between(0.5, 1).all()


def test_a_still_dog_has_no_events_but_the_columns_of_read_events(tmp_path):
    (path := tmp_path / "coded.csv").write_text("behavior,start\nlick,1")
    events = mien.find_events(acted_tracks(3), "all")
    assert events.empty
    assert list(events) == [*mien.read_events(path), "individual", "confidence"]


def test_time_out_of_sight_is_recorded_for_the_behaviours_that_it_hides():
    tracks = acted_tracks(away=[(2, 4)], covered=[(6, 8)], tongue_on_lips=[(1, 1.4), (7, 7.4)])
    events = mien.find_events(tracks, ["lick", "blink"], unseen=True)
    assert unseen(events, "blink") == [[2, 4]]
    assert unseen(events, "lick") == [[2, 4], [6, 8]]
    totals = bouts_in(events, ["lick"], np.array([[0, 10.0]]))["lick"].totals()
    assert (totals["count"], totals["seen"], totals["rate"]) == pytest.approx((1, 6, 10))


def test_a_closure_that_runs_out_of_sight_is_neither_a_blink_nor_its_absence():
    tracks = acted_tracks(away=[(2, 4)], eyes_shut=[(1.8, 2)])
    events = mien.find_events(tracks, ["blink", "eyes_shut"], unseen=True)
    assert set(events["behavior"]) == {"observed", "unseen"}
    assert unseen(events, "blink") == unseen(events, "eyes_shut") == [[1.8, 4]]


def test_a_hole_in_the_recording_is_unseen_and_splits_an_event():
    tracks = acted_tracks(mouth_open=[(1, 9)]).drop_isel(time=range(100, 150))
    events = mien.find_events(tracks, "mouth_open", unseen=True)
    assert spans(events, "mouth_open") == [[1, 4], [6, 9]]
    assert unseen(events, "mouth_open") == [[4, 6]]


@pytest.mark.parametrize("fps", [20, 30, 60])
def test_events_do_not_depend_on_the_frame_rate(fps):
    usual, events = (mien.find_events(acted_tracks(20, at, **SCRIPT), "all") for at in (25, fps))
    assert events["behavior"].tolist() == usual["behavior"].tolist()
    assert np.allclose(events[["start", "end"]], usual[["start", "end"]], atol=1 / fps)


def test_each_individual_has_its_own_events():
    pair = [acted_tracks(4, mouth_open=[(start, start + 1)]) for start in (1, 2)]
    tracks = xr.concat(pair, "individual").assign_coords(individual=["a", "b"])
    events = mien.find_events(tracks, "mouth_open")
    assert events[["individual", "start"]].values.tolist() == [["a", 1], ["b", 2]]


def test_too_few_frames_for_a_blink_are_refused_and_not_read_as_none():
    with pytest.raises(InputError, match="blink cannot be told without 15 frames a second"):
        mien.find_events(acted_tracks(fps=5), "blink")


def test_tracks_without_states_give_what_geometry_supports():
    tracks = acted_tracks(20, **SCRIPT).drop_vars(["states", "view", "visibility"])
    with collecting_notices() as notes:
        events = mien.find_events(tracks)
    assert set(events["behavior"]) == {"head_turn"}
    assert spans(events, "head_turn") == [[16, 18]]
    assert "mouth_open" in notes[0] and "present dog model" in notes[0]
    with pytest.raises(InputError, match=r"lick cannot be told without states\.tongue"):
        mien.find_events(tracks, "lick")


def test_people_get_blinks_smiles_and_turns():
    scheme, time = mien.load_scheme("human"), np.arange(150) / 25
    x, y, z = np.tile(scheme.shape.T[:, None], (1, len(time), 1))
    for upper, lower in scheme.lids:
        y[25:30, upper] = y[25:30, lower]
    yaw = np.radians(60 * (time >= 5))[:, None]
    position = 100 * np.stack([x * np.cos(yaw) - z * np.sin(yaw), y], axis=1)[..., None] + 200
    units = signal(((time >= 2) & (time < 4))[:, None, None], "unit", ["AU12"])
    tracks = build_tracks(
        time=time,
        position=position,
        scheme=scheme,
        signals={"action_units": units},
        software="",
        source="ann",
    )
    found = mien.find_events(tracks)[["behavior", "start", "end"]].values.tolist()
    assert found == [["blink", 1, 1.2], ["smile", 2, 4], ["head_turn", 5, 6]]


def test_a_user_defines_a_behaviour_from_any_signal(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        '["Heart racing"]\nwhen = [{signal = "Pulse", from_usual = true, above = 20}]\nshortest = 1'
    )
    tracks = acted_tracks(mouth_open=[(1, 2)])
    pulse = 80 + 30 * ((tracks["time"] >= 4) & (tracks["time"] < 6) | (tracks["time"] == 8))
    tracks["pulse"] = pulse * tracks["face_confidence"]
    found = mien.find_events(tracks, [path, "mouth_open"])[["behavior", "start", "end"]]
    assert found.values.tolist() == [["mouth_open", 1, 2], ["heart_racing", 4, 6]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[a]\nshortest = 1", "a: needs when"),
        ('[a]\nwhen = [{signal = "view", over = 2}]', 'unknown key "over"'),
        ('[a]\nwhen = [{signal = "view", above = "2"}]', "above must be a number"),
        ('[a]\nwhen = [{signal = "view"}]', "needs a signal, and above or below"),
        ('[a]\nwhen = "view > 2"', "when must be a list"),
        ('[a]\nwhen = [{signal = "view", above = 2}]\ngap = -1', "gap cannot be negative"),
        ('[unseen]\nwhen = [{signal = "view", above = 2}]', "cannot name a behaviour"),
        ('[a]\nwhen = [{signal = "view", above = 2}]\nviews = [0]', "views must list"),
        ('[a]\nwhen = [{signal = "view", above = 2, usual = true, wobble = true}]', "only one of"),
        ('[a]\nwhen = [{signal = "view", above = 2}]\noffered = false', "only if named"),
        ('[a]\nwhen = [{signal = "view", above = 2, until = 3}]', "until must be less"),
        ("a = 1", "needs a table"),
        ("[a", "not a TOML file"),
    ],
)
def test_a_faulty_definition_is_named(tmp_path, text, complaint):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        mien.find_events(acted_tracks(1), path)


def test_a_mistyped_signal_is_put_right(tmp_path):
    (path := tmp_path / "mine.toml").write_text('[a]\nwhen = [{signal = "tongue_out", above = 1}]')
    with pytest.raises(InputError, match=r'Did you mean "states\.tongue_out"'):
        mien.find_events(acted_tracks(1), path)


def test_unknown_names_and_pictures_are_refused():
    with pytest.raises(UsageError, match=r'"licks".*lick'):
        mien.find_events(acted_tracks(1), "licks")
    with pytest.raises(InputError, match="smile cannot be told without a definition for this"):
        mien.find_events(acted_tracks(1), "smile")
    with pytest.raises(InputError, match="still pictures have no events"):
        mien.find_events(acted_tracks(1).isel(time=[0]))


def test_an_open_mouth_that_never_moves_is_no_pant():
    tracks = acted_tracks(4, mouth_open=[(0, 4)], tongue_out=[(0, 4)])
    assert spans(mien.find_events(tracks, "pant"), "pant") == [[0, 4]]
    tracks["position"].values[:] = tracks["position"].values[0]
    assert mien.find_events(tracks, "pant").empty


def test_what_is_often_wrong_is_found_only_on_request():
    found = set(mien.find_events(acted_tracks(20, **SCRIPT))["behavior"])
    assert found == {"blink", "lick", "pant", "mouth_open", "head_tilt", "head_turn"}


def test_drawn_blinks_are_found_in_video(tmp_path):
    render_clip(tmp_path / "rex.mp4", motion=Motion(blinks=(0.4, 1.0)), seconds=1.4)
    events = mien.find_events(mien.detect(tmp_path / "rex.mp4"), "all")
    assert events["behavior"].tolist() == ["blink", "blink"]
    assert events["start"].tolist() == pytest.approx([0.4, 1.0], abs=0.05)


def with_state(tracks, name, chance, start, end):
    tracks["states"].loc[{"state": name, "time": slice(start, end - 1e-3)}] = chance
    return tracks


def test_a_tongue_that_stays_out_or_never_meets_the_lips_is_no_lick():
    tracks = acted_tracks(12, tongue_out=[(1, 1.4), (4, 4.2), (7, 11)], mouth_open=[(4, 4.2)])
    for start in (1, 7):
        with_state(tracks, "tongue_on_lips", 0.7, start, start + 0.2)
    with_state(tracks, "tongue_on_lips", 0.3, 1.2, 1.4)
    assert spans(mien.find_events(tracks, "lick"), "lick") == [[1, 1.4]]


def test_a_blink_that_the_network_doubts_needs_the_lids_to_close_even_in_profile():
    tracks = acted_tracks(8, eyes_shut=[(1, 1.04), (5, 5.2)], turn=[(4, 8)])
    for start, end in ((1, 1.04), (3, 3.2), (5, 5.2)):
        with_state(tracks, "eyes_shut", 0.4, start, end)
    assert spans(mien.find_events(tracks, "blink"), "blink") == [[1, 1.04], [5, 5.2]]
