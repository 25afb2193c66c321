import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.results_folder import claimed
from mien.core.classifiers import unit_scores
from mien.io.unit_codes import read_codes
from mien.media.images import read_image
from mien.media.video import write_video
from mien.models.learned_units import reduced
from mien.simulate.warping import warp_face
from mien.train import units as unit_fitting
from mien.train.units import _coded_frames, train_units


@pytest.fixture
def codes_of(tmp_path):
    for name in ("a.jpg", "b.mp4"):
        (tmp_path / name).write_bytes(b"x")

    def read(text, **options):
        (tmp_path / "codes.csv").write_text(text)
        return read_codes(tmp_path / "codes.csv", **options)

    return read


def test_codes_as_coders_type_them(codes_of):
    text = "Video;Dog;Time;au1;EAD 101;notes\na.jpg;Rex;;B;yes;\n\nB.MP4; REX. ;1,5;1;;blurred\n"
    codes = codes_of(text, present_from=2)
    assert codes.rows["subject"].nunique() == 1 and codes.rows["time"].tolist() == [0, 1.5]
    expected = pd.DataFrame({"AU01": [1.0, 0.0], "EAD101": [1.0, np.nan]})
    pd.testing.assert_frame_equal(codes.present, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,subject,AU1\nb.mp4,x,1", "row 2: a video needs a frame"),
        ("file,subject,AU1\nc.jpg,x,1", 'row 2: "c.jpg" is not found'),
        ("file,subject,AU1\nafter/a.jpg,x,1", 'row 2: "after/a.jpg" is not found'),
        ("file,subject,AU1\na.jpg,,1", "row 2: no subject"),
        ("file,subject,AU1\na.jpg,x,9", 'row 2: AU01 is "9"'),
        ("file,subject,AU1\na.jpg,x,1\na.jpg,y,1", "row 3: this file has another subject"),
        ("file,subject,AU1,AU01\na.jpg,x,1,0", "two columns mean AU01"),
        ("file,subject,smile\na.jpg,x,1", "no column for a unit"),
    ],
)
def test_bad_codes_are_named(codes_of, text, message):
    with pytest.raises(mien.InputError, match=message):
        codes_of(text)


def test_disfa_counts_frames_from_one(tmp_path):
    labels = tmp_path / "ActionUnit_Labels/SN001"
    labels.mkdir(parents=True)
    (labels / "SN001_au12.txt").write_text("1,0\n2,1\n3,4\n")
    for side in ("Right", "Left"):
        (tmp_path / f"{side}VideoSN001_comp.avi").write_bytes(b"x")
    codes = read_codes(tmp_path, present_from=2)
    assert codes.rows["frame"].tolist() == [0, 1, 2]
    assert codes.rows["path"][0].name.startswith("Left")
    assert codes.present["AU12"].tolist() == [0, 0, 1]
    (labels / "LeftVideoSN001_comp.avi").write_bytes(b"x")
    with pytest.raises(mien.InputError, match="several videos"):
        read_codes(tmp_path)


@pytest.mark.parametrize(("by_time", "wanted"), [(False, [7, 2, 99]), (True, [0.68, 0.23, 9.9])])
def test_codes_meet_their_own_frames(tmp_path, by_time, wanted):
    blank = np.zeros((32, 32, 3), np.uint8)
    write_video(tmp_path / "clip.mp4", ((n / 10, blank) for n in range(10)), fps=10)
    records = np.full(3, -1)
    frames = _coded_frames(tmp_path / "clip.mp4", np.array(wanted), by_time, records)
    assert [frame.index for frame in frames] == [2, 7]
    assert records.tolist() == [1, 0, -1]


def test_an_idle_option_and_a_busy_folder_are_refused(codes_of, tmp_path):
    (tmp_path / "c.mp4").write_bytes(b"x")
    codes = codes_of("file,subject,frame,AU1\nb,x,0,0\nb,x,1,1\nc,y,0,0\nc,y,1,1")
    with pytest.raises(mien.UsageError, match="fps would do nothing"):
        train_units(codes, tmp_path / "units", tracking=mien.LoadOptions(fps=30), folds=2)
    with claimed(tmp_path / "units"), pytest.raises(mien.UsageError, match="another mien run"):
        train_units(codes, tmp_path / "units", folds=2)


def test_stored_trees_predict_as_scikit_learns():
    features = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
    present = features[:, 0] * features[:, 1] > 0.2
    arrays = unit_fitting.fit_units(features, present[:, None].astype(float), "trees")
    components = reduced(arrays, features)
    expected = unit_fitting.boosted_trees(120).fit(components, present).predict_proba(components)
    np.testing.assert_allclose(unit_scores(arrays, components)[:, 0], expected[:, 1], atol=1e-6)


def test_recognising_a_subject_earns_no_score():
    rng, subjects = np.random.default_rng(0), np.arange(40).repeat(6)
    features = rng.normal(size=(40, 60))[subjects] + rng.normal(0, 0.1, (240, 60))
    present = pd.DataFrame(
        {"trait": subjects % 2, "action": rng.integers(2, size=240)}, dtype=float
    )
    features[:, 0] += 8 * present["action"]
    scores = unit_fitting.cross_validate(features, present, pd.Series(subjects), "svm", 4)
    assert scores["auc"][0] < 0.7 and scores["auc"][1] > 0.95


def test_a_dog_unit_is_learned_from_coded_photos(shared, tmp_path):
    from PIL import Image

    rows = []
    for path in sorted((shared / "data/dogflw/photos").iterdir())[:10]:
        points = mien.detect(path, max_faces=1)["position"].values[0, :, :, 0].T
        if np.isnan(points).any():
            continue
        dropped = points.copy()
        dropped[41:46, 1] += 0.35 * mien.load_scheme("dog").iod(points)
        for code, target in enumerate((points, dropped)):
            name = f"{path.stem}_{code}.bmp"
            Image.fromarray(warp_face(read_image(path), points, target, step=6)).save(
                tmp_path / name
            )
            rows.append({"file": name, "subject": path.stem, "AU26": code, "AD19": 0})
    pd.DataFrame(rows).to_csv(tmp_path / "codes.csv", index=False)
    result = train_units(read_codes(tmp_path / "codes.csv"), tmp_path / "units", folds=2)
    assert result.scores["note"].tolist() == ["", "not learned: too few subjects"]
    shut, wide = (
        mien.detect(tmp_path / r["file"], unit_model=tmp_path / "units") for r in rows[:2]
    )
    assert wide["unit"].values.tolist() == ["AU26"]
    assert wide["action_units"][0, 0, 0] > shut["action_units"][0, 0, 0]
