"""Action units on the held-out, model-labelled faces, and how two labellings agree. About 1 min.

Usage: human_units.py LFPW WIDER. docs/unit-benchmark.md says what the two folders hold.
These faces are for scoring only: fit and choose nothing on them.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import pandas as pd
from human_common import HUMAN
from sklearn.metrics import cohen_kappa_score, f1_score

import mien
from mien.evaluate.scores import PRESENT_ABOVE, unit_scores

LABELS = Path(__file__).with_name("labels")
FACES = pd.read_csv(LABELS / "human_units.csv", index_col="face", dtype={"picture": str})
UNITS = list(FACES.filter(like="AU"))
TILE, TILES_ACROSS, ENLARGED = 48, 189, 192


def picture_paths(lfpw, wider, work):
    """Each face's picture. FER+'s are cut from their sheet into `work`, and enlarged."""
    sheet = cv2.imread(str(HUMAN / "ferplus/images_190x189_tiles.webp"), cv2.IMREAD_GRAYSCALE)
    folders = {"london": HUMAN / "london", "lfpw": lfpw / "testset"}
    folders["wider"] = wider / "WIDER_val/images"

    def path_of(face):
        if face.source != "ferplus":
            return folders[face.source].absolute() / face.picture
        top, left = (TILE * place for place in divmod(int(face.picture), TILES_ACROSS))
        tile, path = sheet[top : top + TILE, left : left + TILE], work / f"{face.picture}.png"
        cv2.imwrite(str(path), cv2.resize(tile, (ENLARGED,) * 2, interpolation=cv2.INTER_CUBIC))
        return path

    return FACES.apply(path_of, axis=1)


def read_units(lfpw, wider):
    """What `mien evaluate` reads of each face; FER+'s pictures are just a face, so not searched."""
    with tempfile.TemporaryDirectory() as work:
        table, parts = FACES.assign(file=picture_paths(lfpw, wider, Path(work))), []
        for is_crop, own in table.groupby(table["source"] == "ferplus"):
            model = mien.load_model(species="human", detector="off" if is_crop else "default")
            box = [] if is_crop else ["x", "y", "width", "height"]
            own[["file", *box, *UNITS]].to_csv(path := Path(work, "truth.csv"), index=False)
            truth = mien.train.read_truth(path, model.scheme)
            parts.append(mien.train.evaluate(model, truth).faces.set_axis(own.index))
    return pd.concat(parts).sort_index()


def agreement():
    """Over all faces, with "cannot be judged" as a third label; F1 is of "present" against both."""
    second, rows = pd.read_csv(LABELS / "human_units_second.csv", index_col="face"), {}
    for unit in UNITS:
        one, other = (labels.loc[second.index, unit].fillna(-1) for labels in (FACES, second))
        rows[unit] = {
            "present_first": (one == 1).sum(),
            "present_second": (other == 1).sum(),
            "judged_by_both": ((one >= 0) & (other >= 0)).sum(),
            "opposite": (one + other == 1).sum(),
            "kappa": cohen_kappa_score(one, other) if one.any() or other.any() else float("nan"),
            "f1": f1_score(one == 1, other == 1, zero_division=float("nan")),
        }
    return len(second), pd.DataFrame.from_dict(rows, orient="index")


def scores(faces, read):
    """In `f1`, a missed face or a withheld value counts as absent; the rest are of those read."""
    table = unit_scores(faces[UNITS], read).set_index("unit")
    table = table.rename(columns={"f1": "f1_of_read", "f1_with_missed": "f1"})
    table = table.assign(present=faces[UNITS].sum(), unread=faces[UNITS].count() - table["faces"])
    return table[["present", "unread", "f1", "auc", "precision", "recall", "f1_of_read", "note"]]


def show(title, table):
    print(title, table.round(2).to_string(na_rep=""), "", sep="\n")


def main(lfpw, wider):
    read = read_units(Path(lfpw), Path(wider))
    show("Faces", read["found"].groupby(FACES["source"]).agg(labelled="size", found="sum"))
    show("All sources", scores(FACES, read))
    by_source = {
        source: scores(own, read)[["present", "f1", "auc"]]
        for source, own in FACES.groupby("source")
    }
    show("By source", pd.concat(by_source, axis=1))
    pressed = read.loc[read["found"] & (FACES["AU25"] == 1), "AU24"]
    over = pressed > PRESENT_ABOVE
    verdict = f"{over.sum()} of {len(over)} ({over.mean():.1%})"
    print("AU24 with parted lips:", verdict if pressed.notna().any() else "AU24 is not given", "\n")
    count, table = agreement()
    show(f"Two labellings of {count} faces", table)


if __name__ == "__main__":
    main(*sys.argv[1:])
