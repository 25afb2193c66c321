from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import mien
from mien.io.labels import Labelled
from mien.media.frames import Frame
from mien.media.windows import window_around
from mien.models.assembly import load_model
from mien.models.options import TrackingOptions
from mien.simulate.portraits import Portrait
from mien.train.landmark_task import Mix, landmark_batch
from mien.train.material import Example, Material, Pool, teacher_examples, with_traits

DOG = mien.load_scheme("dog")
PORTRAITS = {breed: Portrait.averaged(breed) for breed in ("beagle", "corgi")}


@pytest.fixture
def paths(tmp_path):
    Image.new("RGB", (200, 200), "green").save(tmp_path / "lawn.png")
    for breed, face in PORTRAITS.items():
        Image.fromarray(face.image).save(tmp_path / f"{breed}.png")
    return [tmp_path / f"{name}.png" for name in ("beagle", "lawn", "corgi")]


def test_a_teacher_labels_the_faces_and_a_resumed_run_does_not_ask_again(paths, tmp_path):
    teacher = load_model(TrackingOptions())
    label = partial(teacher_examples, paths, folder=tmp_path / "kept", on_progress=print)
    for model in (teacher, replace(teacher, detector=None)):
        examples = label(model)
        assert len(examples) == 2
        for example, face in zip(examples, PORTRAITS.values(), strict=True):
            assert np.abs(example.faces[0] - face.points).mean() < 5
    assert not label(replace(teacher, hash="another", detector=lambda frame, thorough: []))


def test_pools_are_drawn_from_by_their_weights():
    face = PORTRAITS["beagle"].points[None]
    own, other = (Example(np.full((2, 2, 3), v, np.uint8), face) for v in (0, 1))
    material, rng = Material(DOG, [Pool([own] * 90), Pool([other], 3)]), np.random.default_rng(0)
    drawn = [material.draw(rng).image.max() for _ in range(1000)]
    assert np.mean(drawn) == pytest.approx(0.75, abs=0.04)


def test_points_under_a_drawn_cover_or_past_the_edge_are_labelled_hidden(monkeypatch):
    def cover_the_top(crop, scenery, rng):
        mask = np.zeros(crop.shape[:2], np.uint8)
        mask[: len(mask) // 2] = 255
        return mask

    monkeypatch.setattr("mien.train.landmark_task.occlude", cover_the_top)
    face, chin, brow = PORTRAITS["corgi"], *map(DOG.points.index, ("chin", "left_ear_tip"))
    cut_off = Example(face.image[: int(face.points[chin, 1]) - 3], face.points[None])
    batch = landmark_batch(Material(DOG, [Pool([cut_off])]), np.random.default_rng(0), 64, Mix())
    assert not batch.visibility[:, chin].any()
    assert 0.5 < batch.visibility[:, brow].mean() < 0.95
    assert batch.visibility[:, DOG.points.index("nose_middle")].mean() > 0.95


def test_fine_tuning_keeps_the_bases_views_and_states():
    face = PORTRAITS["corgi"]
    material = Material(DOG, [Pool([Example(face.image, face.points[None])])])
    marked = with_traits(material, mien.load_model())
    frontal, *_, eyes_shut = marked.pools[0].examples[0].traits[0, :5]
    assert (marked.states[0], frontal > 0.9, eyes_shut < 0.1) == ("eyes_shut", True, True)


@pytest.fixture
def random_backbones(monkeypatch):
    torch.set_num_threads(1)
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **more: create(name, False, **more)
    )


def test_the_accurate_models_transformer_can_be_fine_tuned(paths, tmp_path, monkeypatch):
    monkeypatch.setattr("mien.train.training.fit", lambda task, *_, **__: task.network.eval())
    networks, face = [], PORTRAITS["corgi"]
    monkeypatch.setattr(
        "mien.train.training.export_landmarks", lambda net, *_: networks.append(net)
    )
    recipe = mien.train.Recipe(1, 1, base="accurate", backbone="vit_small_patch14_dinov2")
    pictures = mien.train.Pictures([Labelled(paths[2], face.points[None])])
    mien.train.train_model(pictures, DOG, tmp_path / "model", recipe)
    size, window = networks[0].size, window_around(face.points, DOG)
    crop = Frame.from_rgb(face.image).view(window.matrix(size), (size, size))
    with torch.no_grad():
        unit = networks[0](torch.tensor(crop).permute(2, 0, 1)[None].float()).points[0].numpy()
    assert np.abs(window.to_picture(unit) - face.points).mean() < 3


def test_a_transformer_backbone_learns(paths, tmp_path, random_backbones):
    face, shares = PORTRAITS["beagle"], []
    labelled = [Labelled(paths[0], face.points[None])]
    mien.train.train_model(
        mien.train.Pictures(labelled, unlabelled=paths),
        DOG,
        tmp_path / "model",
        mien.train.Recipe(45, 1, base="fast", teacher="fast", backbone="test_vit"),
        on_progress=shares.append,
    )
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    assert "1 labelled pictures, 1 model-labelled" in (tmp_path / "model/README.md").read_text()
    landmarker = load_model(TrackingOptions(model=str(tmp_path / "model"))).landmarker
    reading = landmarker(Frame.from_rgb(face.image), window_around(face.points, DOG))
    untaught = np.abs(face.points - face.points.mean(0)).mean()
    assert np.abs(reading.points - face.points).mean() < 0.7 * untaught
