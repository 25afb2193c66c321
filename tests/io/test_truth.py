import numpy as np
import pytest
from scipy.io import savemat

import mien
from mien.io.truth import BOX, read_truth
from mien.io.unit_codes import read_codes

HUMAN = mien.load_scheme("human")


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write


def test_a_table_gives_every_kind_of_label(folder):
    text = "Image;X;Y;W;H;AU 12;Expression;Yaw (deg)\na;1;2;30;40;B;Happy;-12,5\na;50;2;9;9;;;3"
    truth = read_truth(folder({"t.csv": text, "photos/a.JPG": "x"}) / "t.csv", HUMAN)
    assert truth.faces[BOX].values.tolist() == [[1, 2, 31, 42], [50, 2, 59, 11]]
    assert truth.faces["picture"].tolist() == [0, 0]
    assert truth.faces["yaw"].tolist() == [-12.5, 3]
    assert truth.faces["emotion"].fillna("").tolist() == ["happiness", ""]
    assert truth.units["AU12"].fillna(-1).tolist() == [1, -1]
    assert truth.subsets.columns.empty


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,age\na.jpg,3", "nothing to score"),
        ("file,AU12\na.jpg,1\na.jpg,0", "row 3: another row has the same picture"),
        ("file,left,top\na.jpg,1,2", "a box needs"),
        ("file,x,y,w,h\na.jpg,0.1,0.1,0.5,0.5", "in pixels"),
        ("file,left,top,right,bottom\na.jpg,50,50,20,20", "no area"),
        ("file,yaw\na.jpg,999", "in degrees"),
        ("file,AU12\nb.jpg,1", "b.jpg. is not found"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(folder, text, cause):
    with pytest.raises(mien.InputError, match=cause):
        read_truth(folder({"t.csv": text, "a.jpg": "x"}) / "t.csv", HUMAN)


def test_disfa_counts_from_intensity_two_unless_told(folder):
    path = folder({"SN001/SN001_au12.txt": "1,0\n2,1\n3,2\n", "LeftVideoSN001_comp.avi": "x"})
    assert read_truth(path, HUMAN).units["AU12"].tolist() == [0, 0, 1]
    assert read_truth(path, HUMAN, present_from=1).units["AU12"].tolist() == [0, 1, 1]
    assert read_truth(path, HUMAN).sample(2).faces["frame"].tolist() == [0, 1]


def test_disfa_plus_keeps_trials_apart(folder):
    files = {}
    for trial, level in {"A1": 1, "B2": 4}.items():
        files[f"Labels/SN001/{trial}/AU4.txt"] = f"Frame  Intensity\n\n000.jpg     {level}\n"
        files[f"Images/SN001/{trial}/000.jpg"] = "x"
    truth = read_truth(folder(files), HUMAN)
    assert truth.faces["file"].tolist() == ["Images/SN001/A1/000.jpg", "Images/SN001/B2/000.jpg"]
    assert truth.units["AU04"].tolist() == [0, 1]


def test_ck_takes_a_listed_unit_without_intensity_as_present(folder):
    first, second = "S005/001/S005_001_00000011", "S010/002/S010_002_00000014"
    path = folder(
        {
            f"FACS/{first}_facs.txt": "   9.0000000e+00   0.0000000e+00\n   1.7e+01   2.0e+00\n",
            f"FACS/{second}_facs.txt": "   1.7000000e+01   1.0000000e+00\n",
            f"Emotion/{first}_emotion.txt": "   3.0000000e+00\n",
            **{f"cohn-kanade-images/{name}.png": "x" for name in (first, second)},
        }
    )
    truth = read_truth(path, HUMAN)
    assert truth.units.to_dict("list") == {"AU09": [1, 0], "AU17": [1, 1]}
    assert truth.faces["emotion"].fillna("").tolist() == ["disgust", ""]
    assert read_codes(path).rows["subject"].tolist() == ["s005", "s010"]
    with pytest.raises(mien.InputError, match=r"lacks 2 of the 2 coded pictures.*--media"):
        read_truth(path / "FACS", HUMAN)


def test_raf_counts_one_side_and_skips_pictures_without_codes(folder):
    files = {f"aligned/000{n}_aligned.jpg": "x" for n in (1, 2, 3)}
    path = folder(files | {"RAFAU_label.txt": "0001.jpg 1+L12 \n0002.jpg null\n0003.jpg T23\n"})
    truth = read_truth(path / "RAFAU_label.txt", HUMAN)
    assert truth.units.to_dict("list") == {"AU01": [1, 0], "AU12": [1, 0], "AU23": [0, 1]}
    assert truth.faces["file"].tolist() == ["aligned/0001_aligned.jpg", "aligned/0003_aligned.jpg"]


def test_wider_ignores_invalid_faces_and_reads_its_subsets(folder):
    lines = ["0--P/a.jpg", "2", "1 2 30 40 0 0 0 0 0 0 ", "5 5 9 9 0 0 0 1 0 0", "0--P/b.jpg", "0"]
    name = "wider_face_split/wider_face_val_bbx_gt.txt"
    pictures = {f"WIDER_val/images/0--P/{stem}.jpg": "x" for stem in "ab"}
    path = folder({name: "\n".join([*lines, "0 " * 10]), **pictures})
    truth = read_truth(path / name, HUMAN)
    assert truth.subsets["all"].tolist() == [True, False, False]
    assert truth.faces.loc[0, BOX].tolist() == [1, 2, 31, 42]

    def cell(content):
        holder = np.empty((1, 1), object)
        holder[0, 0] = content
        return holder

    boxes = np.array([[1, 2, 30, 40], [5, 5, 9, 9]])
    lists = {"event_list": cell("0--P"), "file_list": cell(cell("a"))}
    for subset, kept in {"easy": [[2]], "hard": [[1], [2]]}.items():
        own = {"face_bbx_list": cell(cell(boxes)), "gt_list": cell(cell(np.array(kept)))}
        savemat(path / f"wider_{subset}_val.mat", lists | own)
    subsets = read_truth(path, HUMAN).subsets
    assert subsets.to_dict("list") == {"easy": [False, True], "hard": [True, True]}


def test_pts_files_count_pixels_from_one(folder):
    points = (100 * HUMAN.shape[:, :2] + 200).round(2)
    listed = "\n".join(f"{x + 1} {y + 1}" for x, y in points)
    path = folder({"a.pts": f"version: 1\nn_points:  68\n{{\n{listed}\n}}", "a.png": "x"})
    (entry,) = read_truth(path, HUMAN).labelled
    assert entry.path.name == "a.png"
    assert entry.faces[0] == pytest.approx(points)
