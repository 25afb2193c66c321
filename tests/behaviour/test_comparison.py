import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import mien
from mien.behaviour.comparison import match_events
from mien.cli import main
from mien.core.errors import InputError, collecting_notices


def coding(*rows, file="rex.mp4", subject=""):
    table = pd.DataFrame(rows, columns=["behavior", "start", "end"])
    return table.assign(file=file, subject=subject)


def only(table):
    (row,) = table.to_dict("records")
    return row


def test_kappa_is_scikit_learns_on_the_time_that_both_saw():
    random, time = np.random.default_rng(0), np.arange(0, 60, 0.01) + 0.005
    edges = [np.sort(random.choice(600, 20, replace=False)) / 10 for _ in range(2)]
    first, second = ([("pant", *span) for span in own.reshape(-1, 2)] for own in edges)
    marks = [("observed", 0, 80), ("Out of sight", 60, 80)]
    found = mien.agreement(coding(*first, *marks), coding(*second, ("pant", 65, 75)))
    sampled = [np.searchsorted(own, time) % 2 for own in edges]
    assert only(found)["kappa"] == pytest.approx(cohen_kappa_score(*sampled), abs=1e-9)
    assert (only(found)["seconds"], only(found)["second"]) == (60, 10)


def test_the_intraclass_correlation_is_rs():
    # lme4's clip share of the variances in y ~ (1|clip) + (1|coder); anova(lm()) agrees.
    def counted(counts):
        clips = [[("lick", 2 * i, 2 * i + 1) for i in range(count)] for count in counts]
        return pd.concat(
            coding(*rows, ("observed", 0, 30), file=f"{n}.mp4") for n, rows in enumerate(clips)
        )

    row = only(mien.agreement(counted([9, 6, 8, 7, 10, 6, 0]), counted([2, 1, 4, 1, 5, 2, 1])))
    assert row["icc_count"] == row["icc_duration"] == pytest.approx(0.2161741835)


def test_events_match_once_each_and_give_the_onset_error():
    first = coding(("lick", 1, 2), ("lick", 2.5, 3), ("lick", 6, 7), ("observed", 0, 10))
    second = coding(("Lick", 1.1, 3), ("Lick", 7.15, 8), ("Lick", 9, 9.5), ("Lick", 9.7, 9.9))
    row = only(mien.agreement(first, second))
    assert (row["matched"], row["precision"], row["recall"]) == (2, 0.5, pytest.approx(2 / 3))
    assert row["onset_error"] == pytest.approx((0.1 + 1.15) / 2)
    assert only(mien.agreement(first, second, tolerance=0))["matched"] == 1


def test_an_overlap_wins_over_a_near_miss():
    assert match_events(np.array([[1, 2], [2.2, 3]]), np.array([[2.1, 3]]), 0.2).tolist() == [
        [1, 0]
    ]


def test_point_events_are_matched_but_have_no_kappa():
    points = coding(("lick", 1.2, 1.2), ("lick", 5, 5))
    row = only(mien.agreement(points, coding(("lick", 1, 2), ("observed", 0, 9))))
    assert (row["precision"], row["recall"]) == (1, 0.5)
    assert np.isnan([row["kappa"], row["icc_duration"]]).all()


def test_what_only_one_coding_covers_is_named_and_left_out():
    ours = coding(("lick", 1, 2), ("observed", 0, 9), subject="1").assign(modifiers=["", "lick"])
    theirs = pd.concat(
        [
            coding(("lick", 1, 2), ("bark", 3, 4), file="D:/study/videos/Rex.MP4", subject="Rex"),
            coding(("lick", 1, 2), file="D:/study/videos/Bo.MP4"),
        ]
    )
    with collecting_notices() as notes:
        row = only(mien.agreement(theirs, ours))
    assert (row["behavior"], row["clips"], row["f1"]) == ("lick", 1, 1)
    assert "Bo.MP4" in " ".join(notes) and "bark" in " ".join(notes)


def test_several_subjects_are_matched_by_name():
    rex, bo = coding(("lick", 1, 2), subject="Rex"), coding(("lick", 4, 5), subject="Bo")
    swapped = pd.concat([rex.assign(subject="bo"), bo.assign(subject="rex")])
    with collecting_notices() as notes:
        assert only(mien.agreement(pd.concat([rex, bo]), swapped))["matched"] == 0
        assert only(mien.agreement(pd.concat([rex, bo]), pd.concat([bo, rex])))["matched"] == 2
    assert "neither coding gives the length" in notes[0]


def test_codings_that_cannot_be_compared_say_why():
    with pytest.raises(InputError, match="no video in common"):
        mien.agreement(*(coding(("lick", 1, 2), file=f"{at}/rex.mp4") for at in ("pre", "post")))
    both = coding(("lick", 1, 2), ("lick", 1.1, 2)).assign(observation=["ann", "bob"])
    with pytest.raises(InputError, match='"ann" and "bob" both code lick'):
        mien.agreement(both, both)


def test_a_real_export_agrees_with_itself_over_its_videos_length(shared, capsys):
    path = shared / "data/formats/boris/boris9_aggregated_modifiers.tsv"
    assert main(["agreement", str(path), str(path)]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (table["f1"] == 1).all() and table["kappa"].min() == 1
    assert table["seconds"].min() > mien.read_events(path)["end"].max()


def test_a_videos_spellings_are_one_video_and_a_blank_is_refused():
    clean = coding(("lick", 1, 2), ("lick", 4, 5), ("observed", 0, 9))
    typed = clean.assign(file=["Rex", "REX.MP4", "rex.mp4"])
    assert only(mien.agreement(typed, clean))["matched"] == 2
    with pytest.raises(InputError, match='"lick" at 4 s has no file'):
        mien.agreement(clean.assign(file=["rex.mp4", "", "rex.mp4"]), clean)


def test_a_behaviour_that_a_coder_never_names_is_not_taken_for_absent():
    found = coding(("lick", 1, 2), ("pant", 3, 6), ("observed", 0, 9))
    typed = coding(("lick", 1, 2), ("observed", 0, 9))
    assert mien.agreement(typed, found)["behavior"].tolist() == ["lick"]
    looked_for = mien.agreement(typed.assign(modifiers=["", "pant"]), found)
    assert dict(looked_for[["behavior", "f1"]].to_numpy()) == {"pant": 0, "lick": 1}


def test_a_labs_own_names_are_paired_with_ours(tmp_path, capsys):
    coding(("Nose lick", 1, 1), ("Lip lick", 4, 4), ("Lip lick", 8, 8)).to_csv(tmp_path / "a.csv")
    found = coding(("lick", 1, 2), ("observed", 0, 9), ("unseen", 7, 9))
    found.assign(modifiers=["", "lick", "lick"]).to_csv(tmp_path / "b.csv")
    call = ["agreement", str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]
    assert main(call) and "--same" in capsys.readouterr().err
    assert main([*call, "--same", "Nose lik=lick"]) == 2
    assert main([*call, "--same", "Nose lick=lick", "lip-lick=Lick"]) == 0
    row = only(pd.read_csv(io.StringIO(capsys.readouterr().out)))
    assert (row["first"], row["matched"], row["first_unseen"]) == (2, 1, 1)


def test_out_of_sight_holds_whatever_its_own_modifier_says():
    theirs = coding(("lick", 1, 2), ("Out of sight", 5, 9)).assign(modifiers=["", "behind sofa"])
    row = only(mien.agreement(theirs, coding(("lick", 1, 2), ("lick", 6, 7), ("observed", 0, 9))))
    assert (row["seconds"], row["precision"], row["second_unseen"]) == (5, 1, 1)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (coding(("ears +", 1, 2), ("ears -", 3, 4)), "would both be counted as ears"),
        (coding(("lick", 1, 2), ("observed", 0, 0)), "needs an end"),
        (coding(*[("lick", n, n) for n in (1, 2, 3)], subject=["Rex", "", "Bo"]), "no subject"),
    ],
)
def test_a_coding_that_would_be_miscounted_is_refused(events, cause):
    with pytest.raises(InputError, match=cause):
        mien.agreement(events, events)
