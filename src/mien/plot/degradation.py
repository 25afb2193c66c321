"""The figure of `mien robustness`."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mien.core.files import atomic_path

_SCORES = {
    "detection_AP": "detection AP",
    "NME": "landmark error\n(% of IOD)",
    "confidence": "face confidence",
    "pose_error": "pose change (°)",
    "unit_F1": "unit F1 against\nthe clean picture",
    "emotion_agreement": "same emotion as\nthe clean picture",
}
_TESTS = {
    "brightness": "brightness (factor)",
    "rotation": "rotation (°)",
    "blur": "blur (% of IOD)",
    "jpeg_quality": "JPEG quality",
    "face_size": "IOD (pixels)",
}


def write_degradation_plot(table: pd.DataFrame, path: Path) -> None:
    """A row of panels for each score and a column for each experiment; dashes mark clean scores."""
    is_clean = table["test"] == "clean"
    tests = dict(list(table[~is_clean].groupby("test", sort=False)))
    scores = [score for score in _SCORES if score in table]
    figure = Figure(figsize=(12, 1.7 * len(scores) + 0.5), layout="constrained")
    widths = [len(rows) + 1 for rows in tests.values()]
    grid = figure.subplots(
        len(scores), len(tests), sharex="col", sharey="row", squeeze=False, width_ratios=widths
    )
    for score, panels in zip(scores, grid, strict=True):
        for (test, rows), axes in zip(tests.items(), panels, strict=True):
            axes.bar(rows["level"], rows[score], color="#3d7fb8")
            axes.axhline(
                table.loc[is_clean, score].iloc[0], color="0.2", linestyle="--", linewidth=1
            )
            axes.spines[["top", "right"]].set_visible(False)
            axes.set(xlabel=_TESTS.get(test, test), ylabel=_SCORES[score])
            axes.label_outer()
    with atomic_path(path) as partial:
        figure.savefig(partial)
