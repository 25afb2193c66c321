"""Fit and test the action-unit estimates: writes estimates.toml and textures.npz.

Scales and the two texture estimators come from FER+'s training split, and resting levels also from
London's neutral faces. AU25 is fitted to the lips of LFPW's training faces. The evidence comes from
FER+'s validation split, and from London faces bent by ICT-FaceKit's shape for each unit. About two
minutes.
"""

import json
from pathlib import Path

import numpy as np
from scipy.special import logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.human.mesh import head_of, mesh_maps
from mien.models.human.units import BAND_CELL, LIPS_PART, TEXTURES, Cues, UnitTable, eye_band
from mien.models.options import TrackingOptions
from mien.signals.hog import hog
from mien.simulate.warping import warp_face
from mien.tracking.tracker import find_faces, settle
from recipes.human.common import HUMAN, NEUTRAL, frame_of, ict_unit_shapes, lfpw_lips, recipe_parser
from recipes.human.ferplus import VOTES, read_face, read_ferplus

# Name, an expression that usually holds the unit, and cues (both sides; "-" where they fall).
UNITS = {
    "AU01": ("Inner brow raiser", "surprise", "browInnerUp inner_brow_raise"),
    "AU02": ("Outer brow raiser", "surprise", "browOuterUp outer_brow_raise"),
    "AU04": ("Brow lowerer", "anger", "browDown -inner_brow_raise"),
    "AU05": ("Upper lid raiser", "surprise", "eyeWide eye_opening"),
    "AU06": ("Cheek raiser", "happiness", "cheek_texture"),
    "AU07": ("Lid tightener", "anger", "eyeSquint"),
    "AU09": ("Nose wrinkler", "disgust", "nose_texture"),
    "AU10": ("Upper lip raiser", "disgust", "mouthUpperUp -upper_lip_length"),
    "AU11": ("Nasolabial deepener", None, ""),
    "AU12": ("Lip corner puller", "happiness", "mouthSmile mouth_width"),
    "AU14": ("Dimpler", "contempt", "mouthDimple"),
    "AU15": ("Lip corner depressor", "sadness", "mouthFrown -lip_corner_raise"),
    "AU17": ("Chin raiser", "sadness", "mouthShrugLower"),
    "AU20": ("Lip stretcher", "fear", "mouth_width -lip_corner_raise -mouthSmile"),
    "AU23": ("Lip tightener", "anger", "-lip_thickness -mouth_width"),
    "AU24": ("Lip pressor", "anger", "mouthPress -lip_thickness"),
    "AU25": ("Lips part", "surprise", "mouth_opening"),
    "AU26": ("Jaw drop", "surprise", "jawOpen jaw_drop"),
    "AU28": ("Lip suck", None, "mouthRoll -lip_thickness"),
    "AU43": ("Eyes closed", None, "eyeBlink -eye_opening"),
}
# These count only as far as AU25 finds the lips so.
LIPS = {"AU24": "shut", "AU26": "parted", "AU28": "shut"}
AT_REST, AT_FULL = 0.05, 0.9  # the values of a typical neutral face, and of a strong action
# A unit ships if it tells its expression from neutral, or rises with its shape (by sign test).
LEAST_AUC, LEAST_RISE, LARGEST_P = 0.65, 0.05, 0.001
# Blocks of the eye band that each texture may use, as rows and columns.
ZONES = {"cheek_texture": np.s_[1:, [0, 1, 2, 3, 7, 8, 9, 10]], "nose_texture": np.s_[:, 4:7]}
HEADING = """# From recipes/human/units.py. A unit is sigmoid(bias + its weighted cues),
# times AU25 if its `lips` are "parted", or 1 - AU25 if they are "shut"."""
MODEL = load_model(TrackingOptions("human", unit_model="off", emotion_model="off"))
CUES = Cues(MODEL.scheme, np.zeros((2, 1760)))


def observe(frame, face):
    """The cues other than textures, and the band from which those come."""
    cues = CUES(frame, face, MODEL.describe(frame, face)["blendshapes"])
    corners = mesh_maps().points(face.extra["mesh"])[list(MODEL.scheme.eye_corners)]
    return cues[: -len(TEXTURES)], eye_band(frame, corners)


def stacked(observations):
    return [np.array(column) for column in zip(*observations, strict=True)]


def ferplus_sample(split, most):
    """Cues, bands and expressions of faces with a clear vote; rare expressions need fewer votes."""
    votes = read_ferplus(HUMAN / "ferplus")[split]
    kind = np.where(votes.votes.max(1) >= 6, np.array(VOTES)[votes.votes.argmax(1)], "")
    for rare in ("contempt", "disgust"):
        kind[votes.votes[:, VOTES.index(rare)] >= 3] = rare
    limits = {name: most * (3 if name in ("neutral", "happiness") else 1) for name in VOTES[:8]}
    rows = np.concatenate([np.flatnonzero(kind == name)[:n] for name, n in limits.items()])
    faces = ((*read_face(votes.images[row], MODEL.landmarker), kind[row]) for row in rows)
    return stacked((*observe(f, face), name) for f, face, name in faces if face.presence > 0.99)


def bent_faces():
    """For "rest" and each unit, cues and bands of 26 London faces with that shape applied."""
    shapes, observed = {"rest": np.zeros((68, 3))} | ict_unit_shapes()[1], {}
    for path in NEUTRAL[::4]:
        frame = frame_of(path)
        face = find_faces(frame, MODEL)[0]
        rotation, scale = head_of(face)
        for name, offsets in shapes.items():
            moved = face.points + scale * offsets @ rotation[:2].T
            bent = Frame.from_rgb(warp_face(frame.planes[0], face.points, moved, step=4))
            reading = settle(bent, face.window, MODEL, passes=2, tolerance=0.02)
            observed.setdefault(name, []).append(observe(bent, reading))
    return {name: stacked(each) for name, each in observed.items()}


def band_features(bands):
    return np.array([hog(np.ascontiguousarray(band), BAND_CELL) for band in bands])


def fit_textures(bands, kind):
    """Smiling eyes against calm or wide ones; disgust's nose against all but anger's."""
    features, kind = band_features([*bands, *bands[:, :, ::-1]]), np.tile(kind, 2)
    contrasts = {
        "cheek_texture": ("happiness", ["neutral", "surprise", "fear"]),
        "nose_texture": ("disgust", ["neutral", "happiness", "surprise", "fear", "sadness"]),
    }
    weights = {}
    for name, (present, absent) in contrasts.items():
        allowed = np.zeros(features.shape[1:], bool)
        allowed[ZONES[name]] = True
        rows = np.isin(kind, [present, *absent])
        model = LogisticRegression(C=0.02, class_weight="balanced", max_iter=500)
        model.fit(features[rows][:, allowed], kind[rows] == present)
        weights[name] = np.zeros(allowed.size, np.float32)
        weights[name][allowed.ravel()] = model.coef_[0]
    return weights


def all_cues(cues, bands, textures):
    features = band_features(bands).reshape(len(bands), -1)
    return np.column_stack([cues, *(features @ textures[name] for name in TEXTURES)])


def fit_unit(basis, cues, kind, studio):
    """Equal weights on standardised cues, scaled so that calm faces seldom pass one half."""
    weights = np.zeros(len(CUES.names))
    for word in basis.split():
        own = np.char.startswith(CUES.names, word.lstrip("-"))
        weights[own] = (-1 if word[0] == "-" else 1) / cues[:, own].sum(1).std()
    raw = cues @ weights
    # Some cues read higher in sharp pictures than in FER+'s, and neither should pass for an action.
    rest = max(np.median(raw[kind == "neutral"]), np.median(studio @ weights))
    spread = raw[kind == "neutral"].std()
    slope = (logit(AT_FULL) - logit(AT_REST)) / max(np.quantile(raw, 0.98) - rest, 3.5 * spread)
    return weights * slope, logit(AT_REST) - slope * rest


def fit_lips(folder):
    """The chance that the lips are parted, from the mesh's gap between them."""
    own = np.array(CUES.names) == UNITS[LIPS_PART][2]
    gaps, parted = stacked(
        (observe(frame, face)[0][own.argmax()], is_parted)
        for frame, face, is_parted in lfpw_lips(folder, MODEL)
    )
    model = LogisticRegression(C=1e6, max_iter=500).fit(gaps[:, None], parted)
    return own * model.coef_.item(), model.intercept_.item()


def unit_entry(unit, weights, bias):
    basis = {cue: round(w, 3) for cue, w in zip(CUES.names, weights, strict=True) if w}
    return {
        "bias": round(bias, 3),
        **({"lips": LIPS[unit]} if unit in LIPS else {}),
        "basis": basis,
    }


def evidence_for(unit, values, validation, bent):
    """In words, and whether it is enough. `values` gives the unit from (face, cue) cues."""
    rise, auc = values(bent[unit]) - values(bent["rest"]), 0
    risen = rise > 0
    evidence = f"rose in {risen.sum()} of {len(rise)} bent faces, by {np.median(rise):.2f}"
    if expression := UNITS[unit][1]:
        cues, kind = validation
        rows = np.isin(kind, [expression, "neutral"])
        auc = roc_auc_score(kind[rows] == expression, values(cues[rows]))
        evidence += f"; AUC {auc:.2f} for {expression} against neutral"
    rises = binomtest(risen.sum(), len(rise)).pvalue < LARGEST_P and np.median(rise) >= LEAST_RISE
    return evidence, auc >= LEAST_AUC or rises


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("lfpw", type=Path, help="LFPW's folder, which holds trainset")
    arguments = parser.parse_args()
    lips = fit_lips(arguments.lfpw / "trainset")
    samples = [ferplus_sample("Training", 700), ferplus_sample("PublicTest", 200)]
    textures = fit_textures(*samples[0][1:])
    training, validation = ((all_cues(c, bands, textures), kind) for c, bands, kind in samples)
    bent = {name: all_cues(*seen, textures) for name, seen in bent_faces().items()}
    fits = {u: fit_unit(cues, *training, bent["rest"]) for u, (*_, cues) in UNITS.items() if cues}
    entries = {unit: unit_entry(unit, *fit) for unit, fit in (fits | {LIPS_PART: lips}).items()}
    table, lines = UnitTable(entries, CUES.names), [HEADING]
    for unit, (name, *_) in UNITS.items():
        evidence, ships = "no cue tells it from AU10", False
        if unit in entries:
            column = list(entries).index(unit)
            evidence, ships = evidence_for(
                unit, lambda c, n=column: table(c)[:, n], validation, bent
            )
        print(unit, name, evidence, "" if ships else "MISSING", sep=" | ")
        entry = {"name": name, "evidence": evidence, **(entries[unit] if ships else {})}
        basis = ", ".join(f"{cue} = {weight}" for cue, weight in entry.pop("basis", {}).items())
        lines += [f"\n[{unit}]", *(f"{key} = {json.dumps(value)}" for key, value in entry.items())]
        lines.append(f"basis = {{{basis}}}")
    (arguments.out / "estimates.toml").write_text("\n".join(lines) + "\n")
    np.savez_compressed(arguments.out / "textures.npz", **textures)


if __name__ == "__main__":
    main()
