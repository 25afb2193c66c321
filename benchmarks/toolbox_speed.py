"""CPU time of each toolbox function on 20 action units; beside Py-Feat's, if that is installed.

python benchmarks/toolbox_speed.py [NAME...]
"""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from toolbox_common import LENGTHS, cpu_ms, load_pyfeat, print_header, print_row

from mien import signals, stats
from mien.core.tracks import build_tracks, signal

UNITS = [f"AU{number:02}" for number in range(20)]
# Each is (mien, Fex), given `data(frames)`.
CASES = {
    "select": (lambda d: signals.select(d.tracks, "action_units"), None),
    "baseline": (lambda d: signals.baseline(d.signal), lambda d: d.fex.baseline()),
    "zscore": (lambda d: signals.zscore(d.signal), lambda d: d.fex.clean(detrend=False)),
    "detrend": (lambda d: signals.detrend(d.signal), lambda d: d.fex.clean(standardize=False)),
    "bandpass": (
        lambda d: signals.bandpass(d.signal, 0.1, 3),
        lambda d: d.fex.clean(False, False, high_pass=0.1, low_pass=3),
    ),
    "remove_confounds": (
        lambda d: signals.remove_confounds(d.signal, d.box),
        lambda d: d.fex.clean(False, False, confounds=d.box.values[..., 0]),
    ),
    "reject_outliers": (
        lambda d: signals.reject_outliers(d.signal, by=d.box),
        lambda d: d.boxed.rectification(),
    ),
    "fill_gaps": (lambda d: signals.fill_gaps(d.gappy), None),
    "bandpass, with gaps": (lambda d: signals.bandpass(d.gappy, 0.1, 3), None),
    "resample down": (lambda d: signals.resample(d.signal, 5), lambda d: d.fex.downsample(5)),
    "resample up": (lambda d: signals.resample(d.signal, 50), lambda d: d.fex.upsample(50)),
    "summarise": (
        lambda d: signals.summarise(d.signal, ["mean", "std", "sem", "min", "max"]),
        lambda d: d.fex.extract_summary(),
    ),
    "summarise windows": (lambda d: signals.summarise(d.signal, window=1), None),
    "wavelet": (lambda d: signals.wavelet(d.signal, 0.66), lambda d: d.fex.extract_wavelet(0.66)),
    "wavelet bank": (lambda d: signals.wavelet(d.signal), lambda d: d.fex.extract_multi_wavelet()),
    "temporal_features": (
        lambda d: signals.temporal_features(d.signal),
        lambda d: d.fex.extract_boft(),
    ),
    "decompose": (
        lambda d: signals.decompose(d.signal, 3),
        lambda d: d.fex.decompose("pca", axis=0, n_components=3),
    ),
    "distances to one": (lambda d: signals.distances(d.signal, d.signal.isel(time=0)), None),
    "cut": (lambda d: signals.cut(d.tracks, d.events), None),
    "onset_average": (lambda d: signals.onset_average(d.signal, d.events), None),
    "ttest": (lambda d: stats.ttest(d.table, UNITS), lambda d: d.fex.ttest_1samp()),
    "regress": (
        lambda d: stats.regress(d.table, UNITS[2:], UNITS[:2]),
        lambda d: d.fex.regress(UNITS[:2], UNITS[2:]),
    ),
    "isc": (lambda d: stats.isc(d.viewers, permutations=0), lambda d: d.viewings.isc("AU00")),
    "isc with its test": (lambda d: stats.isc(d.viewers), None),
    "synchrony": (lambda d: stats.synchrony(d.viewers[0], d.viewers[1]), None),
    "predict": (
        lambda d: stats.predict(
            d.table, UNITS[0], UNITS[1:], model=LinearRegression(), permutations=0
        ),
        lambda d: d.fex.predict(UNITS[1:], UNITS[:1], LinearRegression),
    ),
}


def data(frames, feat):
    random, time = np.random.default_rng(0), np.arange(frames) / 25
    values, box = random.random((frames, 20, 1)), random.normal(size=(frames, 2, 1))
    variables = {
        "action_units": signal(values, "unit", UNITS, units="probability"),
        "box": signal(box, "edge", ["left", "top"], units="pixels"),
    }
    d = SimpleNamespace(tracks=build_tracks(time=time, signals=variables, software="", source=""))
    d.signal, d.box = (signals.select(d.tracks, name) for name in variables)
    d.gappy = d.signal.where(d.signal["time"] % 10 > 0.1)
    d.events = pd.DataFrame({"start": time[::250], "end": time[::250] + 5})
    d.viewers = {number: d.signal.isel(unit=number, individual=0) for number in range(6)}
    table = pd.DataFrame(values[..., 0], columns=UNITS)
    d.table = table.assign(subject=np.arange(frames) * 10 // frames)
    if feat:
        d.fex = feat.Fex(table, sampling_freq=25)
        d.boxed = feat.Fex(
            table.assign(FaceRectX=box[:, 0, 0], FaceRectY=box[:, 1, 0]),
            facebox_columns=["FaceRectX", "FaceRectY"],
            au_columns=UNITS[:10],
            emotion_columns=UNITS[10:],
        )
        rows = {"AU00": values[:, :6, 0].T.ravel(), "frame": np.tile(np.arange(frames), 6)}
        d.viewings = feat.Fex(pd.DataFrame(rows).assign(input=np.repeat(list("abcdef"), frames)))
    return d


def main(names, feat):
    clips = [data(frames, feat) for frames in LENGTHS.values()]
    print_header()
    for name in names or CASES:
        ours, theirs = CASES[name]
        ours(clips[1])  # loads the libraries
        times = [cpu_ms(lambda clip=clip, ours=ours: ours(clip)) for clip in clips]
        print_row(name, times, feat and theirs and (lambda theirs=theirs: theirs(clips[-1])))


if __name__ == "__main__":
    main(sys.argv[1:], load_pyfeat())
