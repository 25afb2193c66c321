"""Tracks of a dog that acts to a script, for trying definitions of behaviour without any video."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from scipy.spatial.transform import Rotation

from mien.core.scheme import load_scheme
from mien.core.tracks import FACE_DIMS, build_tracks, signal

STATES = ("eyes_shut", "mouth_open", "tongue_out", "tongue_on_lips", "ears_back")
TURN, TILT = 65.0, 30.0  # degrees
GAPE, BREATH = 0.8, 0.03  # IOD; the jaw breathes while the tongue is out


def acted_tracks(
    seconds: float = 10.0, fps: float = 25.0, **script: Sequence[tuple[float, float]]
) -> xr.Dataset:
    """Exact tracks, with the stretches of time in which each thing in the script holds.

    Those are the `STATES`; the head's `turn`, `tilt` and `gape`; `away`, when no face is found;
    and `covered`, when something hides all that lies below the eyes.
    """
    scheme, time = load_scheme("dog"), np.arange(round(seconds * fps)) / fps
    on: Mapping[str, np.ndarray] = {
        name: np.searchsorted(np.ravel(script.pop(name, ())), time + 1e-6) % 2 == 1
        for name in (*STATES, "turn", "tilt", "gape", "away", "covered")
    }
    if script:
        raise TypeError(f"cannot act {', '.join(script)}")
    assert scheme.shape is not None
    head = np.tile(scheme.shape, (len(time), 1, 1))
    for upper, lower in scheme.lids:
        head[on["eyes_shut"], upper] = head[on["eyes_shut"], lower]
    lip = scheme.measures["mouth_opening"].pairs[0][0]
    jaw = GAPE * on["gape"] + BREATH * on["tongue_out"] * np.sin(2 * np.pi * 4 * time)
    head[..., 1] += np.outer(jaw, scheme.shape[:, 1] > scheme.shape[lip, 1])
    angles = np.c_[TURN * on["turn"], TILT * on["tilt"]]
    points = 100 * head @ Rotation.from_euler("yz", angles, degrees=True).as_matrix().mT + 300
    points[on["away"]] = np.nan
    gone = np.where(on["away"], np.nan, 0)[:, None]
    states = 0.05 + 0.9 * np.transpose([on[name] for name in STATES]) + gone
    visible = 1 - np.outer(on["covered"], scheme.shape[:, 1] > 0.2) + gone
    tracks = build_tracks(
        time=time,
        position=points[..., :2].mT[..., None],
        scheme=scheme,
        software="mien",
        source="acted",
        signals={
            "states": signal(states[..., None], "state", STATES, units="probability"),
            "visibility": signal(visible[..., None], "keypoint", scheme.points, units="0-1"),
        },
    )
    view = np.select([on["away"], on["turn"]], [0, 3], 1).astype(np.int8)
    return tracks.assign(view=(FACE_DIMS, view[:, None]))
