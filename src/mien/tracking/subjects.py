"""Which of a recording's individuals can be the subject of a study.

Who counts is decided on the whole recording, so that a start or end cannot change the choice.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.tracks import frame_rate
from mien.measure.series import MIN_CONFIDENCE
from mien.tracking import tuning

SEVERAL = "several faces; pick one in the design's individual column"


class Choice(NamedTuple):
    """With no `doubt`, `candidates` holds the subject alone."""

    candidates: list[int]  # indices of individuals; never empty
    doubt: str  # why the user must choose among them, or ""
    notes: list[str]  # on the faces that were passed over


def choose_subject(tracks: xr.Dataset, rows: slice = slice(None), asked: str = "") -> Choice:
    """The individual whom a row of a design means, or those whom it might mean.

    Args:
        tracks: A whole recording, from any tool.
        rows: The records between the row's start and end.
        asked: The individual that the row names, in any letter case, or "".

    Returns:
        The candidates, the reason if the user must choose, and notes for the user.

    Examples:
        >>> from mien.core.tracks import build_tracks
        >>> seen = [[0.9, 0.9], [0.9, np.nan]]
        >>> two = build_tracks(time=[0, 1], face_confidence=seen, software="", source="")
        >>> choose_subject(two).candidates, choose_subject(two, asked="2").candidates
        ([0, 1], [1])
    """
    names = [str(name) for name in tracks["individual"].values]
    folded = [name.casefold() for name in names]
    if asked.casefold() in folded:
        return Choice([folded.index(asked.casefold())], "", [])
    present = np.isfinite(tracks["face_confidence"].values)
    here, still = present[rows].any(0), np.isin(names, still_individuals(tracks))
    if asked:
        everyone = np.flatnonzero(present.any(0)).tolist() or [0]
        return Choice(everyone, f'it has no individual "{asked}", only {", ".join(names)}', [])

    # A face that never stirs may be a picture, so it is the subject only where there is no other.
    living = present.any(0) & ~still
    eligible = living if living.any() else still
    clear = eligible & _clearly_seen(tracks)
    if not clear.any():
        clear = eligible & here
    # Whoever shared a frame with a face in these rows may be there too, turned away.
    company = present[present[:, clear & here].any(1)].any(0)
    candidates = np.flatnonzero(clear & (here | company)).tolist()
    candidates = candidates or np.flatnonzero(clear).tolist() or [int(eligible.argmax())]
    if len(candidates) > 1:
        return Choice(candidates, SEVERAL, [])

    reasons = {
        "never moves, and was taken for a picture": still & living.any(),
        "is seen only outside this start and end": clear,
        "is seen only briefly or unclearly": here,
    }
    others = np.arange(len(names)) != candidates[0]
    notes = []
    for reason, concerned in reasons.items():
        if passed := [names[index] for index in np.flatnonzero(concerned & others)]:
            each = f"face {passed[0]}" if len(passed) == 1 else f"each of faces {', '.join(passed)}"
            notes.append(f"face {names[candidates[0]]} was measured; {each} {reason}")
        others &= ~concerned
    if dropped := tracks.attrs.get("individuals_beyond_max_faces"):
        notes.append(f"face {names[candidates[0]]} was measured; max_faces left out {dropped} more")
    return Choice(candidates, "", notes)


def still_individuals(tracks: xr.Dataset) -> list[str]:
    """The individuals whom the tracker saw move only as a flat picture can."""
    return str(tracks.attrs.get("still_individuals", "")).split()


def _clearly_seen(tracks: xr.Dataset) -> NDArray[np.bool_]:
    confident = (tracks["face_confidence"].values >= np.float32(MIN_CONFIDENCE)).sum(0)
    if tracks.sizes["time"] == 1 or "picture" in tracks.coords:
        return confident > 0
    rate = frame_rate(tracks["time"].values)
    enough = min(tuning.CLEAR_SECONDS * rate, tuning.CLEAR_SHARE * confident.max())
    # A head in profile is never confident, and is no less a dog.
    turned = (tracks["view"].values > 0).sum(0) if "view" in tracks else 0
    return (confident >= max(enough, 1)) | (turned >= tuning.TURNED_SECONDS * rate)
