"""CPU time of each reader and writer; beside Py-Feat's readers, if that is installed.

    python benchmarks/toolbox_files.py [NAME...]

Face tools' files repeat a real sample's rows. Pose tools' files have one animal with 12 points.
"""

import json
import pickle
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from common import DATA
from toolbox_common import LENGTHS, cpu_ms, load_pyfeat, print_header, print_row

import mien
from mien.core.tracks import build_tracks
from mien.io.track_files import WRITERS

FORMATS = DATA / "formats"
POINTS = [f"point{number}" for number in range(12)]


def poses(frames):
    position = np.random.default_rng(0).uniform(0, 500, (frames, 2, len(POINTS), 1))
    return build_tracks(
        time=np.arange(frames) / 25, position=position, keypoints=POINTS, software="", source=""
    )


def repeated(sample, counters, path, frames, separator=",", header=0):
    """The sample's first row again and again; `counters` gives columns a step for each frame."""
    lines = (FORMATS / sample).read_text().splitlines()
    names, cells = (lines[row].split(separator) for row in (header, header + 1))
    places = {[n.strip() for n in names].index(name): step for name, step in counters.items()}
    with path.open("w") as file:
        print(*lines[: header + 1], sep="\n", file=file)
        for frame in range(frames):
            for place, step in places.items():
                cells[place] = str(round(frame * step, 3))
            print(separator.join(cells), file=file)


def deeplabcut_h5(path, frames):
    rows = np.zeros(frames, [("index", int), ("values_block_0", float, 3 * len(POINTS))])
    rows["index"], rows["values_block_0"] = np.arange(frames), 0.9
    names = [("DLC", point, coord) for point in POINTS for coord in ("x", "y", "likelihood")]
    with h5py.File(path, "w") as file:
        file["df/table"], file.require_group("df").attrs["pandas_type"] = rows, "frame_table"
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(names, 0))


def sleap_analysis(path, frames):
    with h5py.File(path, "w") as file:
        file["tracks"], file["track_occupancy"] = (
            np.ones((1, 2, len(POINTS), frames)),
            np.ones((frames, 1)),
        )
        file["node_names"], file["track_names"] = POINTS, ["a"]


def sleap(path, frames):
    shutil.copyfile(FORMATS / "sleap/deepof_mouse.slp", path)
    with h5py.File(path, "r+") as file:
        tables = {name: file[name][:1].repeat(frames) for name in ("frames", "instances")}
        tables["pred_points"] = np.tile(file["pred_points"][:14], frames)
        tables["frames"]["frame_idx"] = tables["frames"]["instance_id_start"] = np.arange(frames)
        tables["frames"]["instance_id_end"] = np.arange(frames) + 1
        tables["instances"]["point_id_start"] = 14 * np.arange(frames)
        for name, rows in tables.items():
            del file[name]
            file[name] = rows


def nwb(path, frames):
    with h5py.File(path, "w") as file:
        animal = file.create_group("processing/behavior/PoseEstimation")
        animal.attrs["neurodata_type"] = "PoseEstimation"
        for series in map(animal.create_group, POINTS):
            series.attrs["neurodata_type"] = "PoseEstimationSeries"
            series["data"], series["timestamps"] = np.ones((frames, 2)), np.arange(frames) / 25


def movement(path, frames):
    tracks = poses(frames)[["position", "confidence"]].drop_attrs()
    tracks.assign_attrs(time_unit="seconds", fps=25).to_netcdf(path, engine="h5netcdf")


def affectiva(path, frames):
    row = json.loads((FORMATS / "imotions/sample_affectiva-api-app_output.json").read_text())
    rows = (row | {"FileName": "a.mp4", "Timestamp": frame / 25} for frame in range(frames))
    path.write_text("\n".join(map(json.dumps, rows)))


def eld(path, frames):
    points = str(np.arange(92).reshape(46, 2) + 100.25)
    rows = (f'{frame},{frame / 25},0,0.9,"{points}"\n' for frame in range(frames))
    path.write_text("frame_count,time_sec,id,conf,landmarks\n" + "".join(rows))


def boris(path, frames):
    rows = (f"o,sit,{second},{second + 0.5}\n" for second in range(frames // 25))
    path.write_text("Observation id,Behavior,Start (s),Stop (s)\n" + "".join(rows))


MAKERS = {
    "openface": partial(repeated, "openface/openface2_full.csv", {"frame": 1, "timestamp": 0.04}),
    "pyfeat1": partial(repeated, "pyfeat/v1_video.csv", {"frame": 1}),
    "pyfeat2": partial(repeated, "pyfeat/v2_video.csv", {"frame": 1}),
    "imotions": partial(
        repeated, "imotions/iMotions_Test_v6.txt", {"Timestamp": 40}, separator="\t", header=5
    ),
    **{
        f.__name__: f
        for f in (affectiva, deeplabcut_h5, sleap, sleap_analysis, nwb, movement, eld, boris)
    },
}
PEER_READERS = {"openface": "read_openface", "pyfeat1": "read_feat", "pyfeat2": "read_feat"}


def main(names, feat):
    print_header()
    for name in names or [*MAKERS, *WRITERS]:
        reading, writing = [], []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "clip")
            for frames in LENGTHS.values():
                if name in MAKERS:
                    MAKERS[name](path, frames)
                else:
                    writing.append(cpu_ms(partial(mien.write, poses(frames), path, to=name)))
                read = mien.read_events if name == "boris" else partial(mien.read, fps=25)
                reading.append(cpu_ms(partial(read, path)))
            peer = feat and name in PEER_READERS and getattr(feat.utils.io, PEER_READERS[name])
            print_row(f"read {name}", reading, peer and partial(peer, str(path)))
            if writing:
                print_row(f"write {name}", writing)


if __name__ == "__main__":
    main(sys.argv[1:], load_pyfeat())
