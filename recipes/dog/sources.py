"""The labelled pictures, the pictures without dogs, and the renders of the Labrador."""

from dataclasses import replace

import cv2
import numpy as np

import mien
from mien.core.files import is_image, walk_files
from mien.measure.head import fit_head
from mien.media.images import read_image
from mien.train.material import Example, Material, compact_example, load_negative
from recipes.data import DATA
from recipes.dog import labrador

DOG = mien.load_scheme("dog")
DOGFLW = DATA / "dogflw"
STATES = ["eyes_shut", "mouth_open", "tongue_out", "tongue_on_lips", "ears_back"]
VIEW_EDGES = (25, 60, 105)  # degrees of yaw between frontal, half profile, profile and away
CANIDS = ("n02085620", "n02120506")  # ImageNet's dogs, wolves and foxes lie between these
WITH_DOGS = ("n03218198", "n04254680", "n04409515")  # a sled and two balls, pictured with dogs
LOOK_ALIKE = 0.93  # correlation of thumbnails


def barred_stems():
    """The pictures that no training may see."""
    return set((DOGFLW / "never_train.txt").read_text().split())


def labelled():
    """DogFLW's training split. An uncropped photo, where there is one, replaces its crop."""
    barred = barred_stems()
    by_stem = {
        entry.path.stem: entry
        for name in ("crops_train.json", "photos_train.json")
        for entry in mien.train.read_labels(DOGFLW / name, DOG)
    }
    return [entry for stem, entry in by_stem.items() if stem not in barred]


def yaws(faces):
    """Degrees, from (face, point, xy) and one shape for them all."""
    return fit_head(faces, DOG).pose.angles()[:, 0]


def photo_visibility(faces):
    """Labellers mark hidden points too, so the far side of a turned head is unknown."""
    yaw = np.nan_to_num(yaws(np.nan_to_num(faces)))[:, None]
    far_side = DOG.shape[:, 0] * np.sign(yaw) > np.interp(abs(yaw), (15, 22, 45), (2, 0.42, 0.1))
    return np.where(far_side | np.isnan(faces[..., 0]), np.nan, 1.0)


def labelled_examples(entries):
    examples = (compact_example(entry.read(), entry.faces, DOG) for entry in entries)
    return [replace(one, visibility=photo_visibility(one.faces)) for one in examples]


def thumbnail(image):
    small = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).mean(2).ravel()
    return (small - small.mean()) / (16 * small.std() + 1e-6)


def negatives(work, every=1):
    """Pictures without canids, less any copy of the odd-numbered scenes, which are for testing."""
    taboo = np.array([thumbnail(read_image(p)) for p in DATA.glob("scenes/*/*[13579].jpg")])
    paths = [
        path
        for folder in (work / "negatives", DATA / "human/london")
        for path in walk_files(folder)
        if is_image(path)
        and not CANIDS[0] < path.name < CANIDS[1]
        and path.name[:9] not in WITH_DOGS
    ]
    others = [
        one
        for one in map(load_negative, paths[::every])
        if max(taboo @ thumbnail(one)) < LOOK_ALIKE
    ]
    return others + 3 * [
        load_negative(p) for p in sorted(DATA.glob("scenes/*/*[02468].jpg"))[::every]
    ]


def random_posture(rng):
    """Any turn short of the back of the head, with the build and ears of other breeds."""
    upright = rng.random() < 0.35
    lift = rng.uniform(115, 160) if upright else rng.uniform(-3, 35)
    yaw = rng.choice([-1, 1]) * (rng.uniform(0, 125) if rng.random() < 0.5 else rng.uniform(50, 95))
    return labrador.Posture(
        yaw=yaw,
        pitch=rng.uniform(-85, 45) if rng.random() < 0.25 else rng.normal(-8, 15),
        roll=rng.normal(0, 8),
        jaw=-14 if rng.random() < 0.55 else rng.uniform(-6, 16),
        left_ear=(lift + rng.normal(0, 5), rng.normal(5, 12)),
        right_ear=(lift + rng.normal(0, 5), rng.normal(5, 12)),
        body=(rng.uniform(-1, 1) * 45 - 0.25 * yaw, rng.uniform(-30, 25)),
        muzzle=rng.uniform(0.4, 1.15),
        breadth=rng.uniform(0.85, 1.1),
        ear_size=rng.uniform(0.65, 1.0) if upright else rng.uniform(0.75, 1.35),
    )


def _random_coat(rng):
    """The Labrador's texture in up to two other colours, and rougher."""
    texture = cv2.resize(labrador.rig().texture, (512, 512), interpolation=cv2.INTER_AREA) / 255
    colours = np.array([[30, 28, 30], [235, 230, 220], [110, 65, 40], [195, 130, 70], [120] * 3])
    first, second = colours[rng.integers(len(colours), size=2)] * rng.uniform(0.8, 1.1, (2, 1))
    patches, tufts = (
        cv2.resize(rng.normal(size=(cells, cells)), (512, 512), interpolation=cv2.INTER_CUBIC)
        for cells in (9, rng.integers(80, 300))
    )
    coat = first + (second - first) * (3 * patches[..., None]).clip(0, 1) * (rng.random() < 0.5)
    is_fur = (10 * (texture[..., 1:2] - texture[..., 2:]) - 0.3).clip(0, 1)
    dyed = texture.mean(2, keepdims=True) / 0.52 * coat if rng.random() < 0.85 else 255 * texture
    dyed = dyed * (1 + rng.uniform(0, 0.2) * tufts[..., None])
    return (is_fur * dyed + (1 - is_fur) * 255 * texture).clip(0, 255).astype(np.uint8)


def rendered(posture, scenery, rng, texture=None, size=208):
    """The Labrador before a random background, as an example."""
    light = rng.normal((0, -0.6, -0.6), 0.5)
    dog = labrador.render(
        posture, size, 0.2 * size, texture=texture, light=light, shade=rng.uniform(0.2, 0.75)
    )
    behind = scenery.background(rng, size) * (1 - dog.cover[..., None])
    points, seen = dog.points.copy(), dog.visible.astype(float)
    if posture.left_ear[0] > 70:  # DogFLW marks an upright ear's base in other places
        points[[DOG.points.index(f"{side}_ear_outer_base") for side in ("left", "right")]] = np.nan
    if abs(posture.yaw) < VIEW_EDGES[1] - 10:  # and there it moves a hidden ear to the outline
        points[(seen == 0) & np.char.count(DOG.points, "ear").astype(bool)] = np.nan
    traits = np.full(4 + len(STATES), np.nan)
    view = 3 if posture.pitch < -65 else np.searchsorted(VIEW_EDGES, abs(posture.yaw))
    traits[:4] = np.eye(4)[view]
    image = (dog.image + behind).clip(0, 255).astype(np.uint8)
    return Example(image, points[None], seen[None], traits[None])


def renders(count, backgrounds, seed=0):
    rng, scenery = np.random.default_rng(seed), Material(DOG, [], backgrounds)
    coats = [_random_coat(rng) for _ in range(1 + count // 8)]
    return [rendered(random_posture(rng), scenery, rng, coats[i // 8]) for i in range(count)]
