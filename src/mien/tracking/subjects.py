"""Which of a recording's individuals can be the subject of a study.

Who counts is decided on the whole recording, so that a start or end cannot change the choice.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.tracks import FACE_DIMS, Status, frame_rate
from mien.measure.series import MIN_CONFIDENCE
from mien.tracking import tuning

JOIN = "+"
SEVERAL = "several faces; pick one in the design's individual column"


class Choice(NamedTuple):
    """With no `doubt`, `candidates` holds the subject alone."""

    candidates: list[int]  # indices of individuals; never empty
    doubt: str  # why the user must choose among them, or ""
    notes: list[str]  # on the faces that were passed over


def choose_subject(tracks: xr.Dataset, rows: slice = slice(None), asked: str = "") -> Choice:
    """The individual whom a row of a design means, or those whom it might mean.

    Args:
        tracks: A whole recording from any tool, after `with_joins`.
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
    present = np.isfinite(tracks["face_confidence"].values)
    if asked:
        return _named(asked, names, present)

    # A face that never stirs may be a picture, so it is the subject only where there is no other.
    still = tracks["still"].values > 0 if "still" in tracks else np.zeros(len(names), bool)
    living = present.any(0) & _single(names) & ~still
    parts = list(_presumed_one(tracks, names))
    whole = JOIN.join(names[part] for part in parts)
    if len(parts) > 1 and whole in names:
        living[parts], living[names.index(whole)] = False, True
    eligible, here = living if living.any() else still, present[rows].any(0)
    clear = eligible & _clearly_seen(tracks)
    if not clear.any():
        # What is still may then be a sleeping dog, and what stirs a false face.
        clear = (eligible | still) & here
    # Whoever shared a frame with a face in these rows may be there too, turned away.
    company = present[present[:, clear & here].any(1)].any(0)
    candidates = np.flatnonzero(clear & (here | company)).tolist()
    candidates = candidates or np.flatnonzero(clear).tolist() or [int(eligible.argmax())]
    if len(candidates) > 1:
        return Choice(candidates, SEVERAL, [])

    subject, others = names[candidates[0]], eligible | still
    others[candidates] = False
    notes = []
    if len(parts) > 1 and subject == whole:
        notes.append(f"faces {whole} are never seen together and look alike, so were taken for one")
    reasons = {
        "never moves, and was taken for a picture": still & living.any(),
        "is seen only outside this start and end": clear,
        "is seen only briefly or unclearly": here,
    }
    for reason, concerned in reasons.items():
        if passed := [names[index] for index in np.flatnonzero(concerned & others)]:
            each = f"face {passed[0]}" if len(passed) == 1 else f"each of faces {', '.join(passed)}"
            notes.append(f"face {subject} was measured; {each} {reason}")
        others &= ~concerned
    if dropped := tracks.attrs.get("individuals_beyond_max_faces"):
        notes.append(f"face {subject} was measured; max_faces left out {dropped} more")
    return Choice(candidates, "", notes)


def _named(asked: str, names: list[str], present: NDArray[np.bool_]) -> Choice:
    folded, parts = [name.casefold() for name in names], _parts(asked, names)
    for name in (asked, JOIN.join(names[part] for part in parts)):
        if name.casefold() in folded:
            return Choice([folded.index(name.casefold())], "", [])
    if parts:
        return Choice(parts, f'"{asked}" joins faces that are seen at the same time', [])
    own = np.flatnonzero(_single(names)).tolist()
    listed = ", ".join(names[index] for index in own)
    seen = [index for index in own if present[:, index].any()]
    return Choice(seen or [0], f'it has no individual "{asked}", only {listed}', [])


def with_joins(tracks: xr.Dataset, asked: Iterable[str] = ("",)) -> xr.Dataset:
    """The tracks with further individuals, such as "1+3", that each join several others.

    Args:
        tracks: A whole recording.
        asked: The individuals that a design's rows name. Each that is written as "1+3" is added.
            A row that names nobody says that one subject was filmed. If so, and all who are clearly
            seen are presumed to be one, their join is added.

    Returns:
        The tracks for `choose_subject`. Faces that are ever seen together are never joined.

    Examples:
        >>> from mien.core.tracks import build_tracks
        >>> seen = [[0.9, np.nan], [np.nan, 0.9]]
        >>> two = build_tracks(time=[0, 1], face_confidence=seen, software="", source="")
        >>> with_joins(two, ["2 + 1"])["individual"].values.tolist()
        ['1', '2', '1+2']
    """
    names = [str(name) for name in tracks["individual"].values]
    present = np.isfinite(tracks["face_confidence"].values)
    joins = {tuple(_parts(name, names)) if name else _presumed_one(tracks, names) for name in asked}
    joins = {parts for parts in joins if len(parts) > 1 and present[:, parts].sum(1).max() < 2}
    if not joins:
        return tracks
    added = [_joined(tracks, list(parts), present[:, parts]) for parts in sorted(joins)]
    return xr.concat([tracks, *added], "individual", data_vars="minimal", coords="minimal")


def _parts(name: str, names: list[str]) -> list[int]:
    """The individuals that a name such as "2" or "1 + 3" lists; none unless all exist."""
    folded = [one.casefold() for one in names]
    words = [word.strip().casefold() for word in name.split(JOIN)]
    return sorted({folded.index(word) for word in words}) if set(words) <= set(folded) else []


def _single(names: list[str]) -> NDArray[np.bool_]:
    """Which individuals are no joins."""
    return np.array([JOIN not in name or len(_parts(name, names)) < 2 for name in names])


def _presumed_one(tracks: xr.Dataset, names: list[str]) -> tuple[int, ...]:
    if "presumed" not in tracks:
        return ()
    numbers, living = tracks["presumed"].values, _single(names) & (tracks["still"].values == 0)
    clear = set(numbers[living & _clearly_seen(tracks)]) or set(numbers[living])
    return tuple(np.flatnonzero(living & (numbers == clear.pop()))) if len(clear) == 1 else ()


def _joined(tracks: xr.Dataset, parts: list[int], present: NDArray[np.bool_]) -> xr.Dataset:
    own = tracks.isel(individual=parts)
    # In each frame, the part that is there or has just been lost.
    owner = (2 * present + (own["status"].values == Status.LOST)).argmax(1)
    joined = own.isel(individual=[0])
    for name, variable in own.data_vars.items():
        if set(FACE_DIMS) <= set(variable.dims):
            values = variable.transpose(*FACE_DIMS, ...)
            chosen = values[:, :1].copy(data=values.values[np.arange(len(owner)), owner, None])
            joined[name] = chosen.transpose(*variable.dims)
    joined["segment"].values[:, 0] = own["segment"].values.sum(1)
    return joined.assign_coords(individual=[JOIN.join(own["individual"].values.tolist())])


def _clearly_seen(tracks: xr.Dataset) -> NDArray[np.bool_]:
    confident = (tracks["face_confidence"].values >= np.float32(MIN_CONFIDENCE)).sum(0)
    if tracks.sizes["time"] == 1 or "picture" in tracks.coords:
        return confident > 0
    rate = frame_rate(tracks["time"].values)
    enough = min(tuning.CLEAR_SECONDS * rate, tuning.CLEAR_SHARE * confident.max())
    # A head in profile is never confident, and is no less a dog.
    turned = (tracks["view"].values > 0).sum(0) if "view" in tracks else 0
    return (confident >= max(enough, 1)) | (turned >= tuning.TURNED_SECONDS * rate)
