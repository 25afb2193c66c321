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
from mien.train.distillation import teacher_examples
from mien.train.examples import Example, Material
from mien.train.feature_store import stored_batch
from mien.train.inheritance import inherit_landmarks
from mien.train.landmark_task import FACES, NEGATIVES, TWINS, LandmarkBatch
from mien.train.transformer import TransformerNetwork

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


@pytest.mark.parametrize(("taught", "share"), [(1, 0.1), (90, 0.75)])
def test_a_few_model_labelled_pictures_do_not_crowd_out_the_rest(taught, share):
    face = PORTRAITS["beagle"].points[None]
    own, other = (Example(np.full((2, 2, 3), v, np.uint8), face) for v in (0, 1))
    material, rng = Material(DOG, [own] * 9, [other] * taught, []), np.random.default_rng(0)
    drawn = [material.draw(rng, model_share=0.75).image.max() for _ in range(1000)]
    assert np.mean(drawn) == pytest.approx(share, abs=0.04)


def test_a_stored_batch_keeps_features_with_their_targets_and_twins_together():
    def numbered(batch):
        rows = 100.0 * batch + torch.arange(FACES + TWINS + NEGATIVES)
        return LandmarkBatch(rows.view(-1, 1, 1, 1), rows[:-NEGATIVES], rows[:-NEGATIVES])

    batch = stored_batch([numbered(i) for i in range(9)], np.random.default_rng(0), 0.0)
    rows = batch.images.ravel()
    assert (rows % 100).tolist() == list(range(len(rows)))
    assert len((rows // 100).unique()) > 5
    assert rows[:-NEGATIVES].tolist() == batch.targets.tolist() == batch.to_iod.tolist()
    assert (batch.targets[-TWINS:] - batch.targets[:TWINS]).tolist() == [FACES] * TWINS


@pytest.fixture
def random_backbones(monkeypatch):
    torch.set_num_threads(1)
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **more: create(name, False, **more)
    )


def test_the_accurate_models_transformer_can_be_fine_tuned(random_backbones):
    network = TransformerNetwork("vit_small_patch14_dinov2", len(DOG.points)).eval()
    assert not inherit_landmarks(network, "fast", DOG)
    assert inherit_landmarks(network, "accurate", DOG)
    face, size = PORTRAITS["corgi"], network.trunk.size
    window = window_around(face.points, DOG)
    crop = Frame.from_rgb(face.image).view(window.matrix(size), (size, size))
    with torch.no_grad():
        unit = network(torch.tensor(crop).permute(2, 0, 1)[None].float()).points[0].numpy()
    assert np.abs(window.to_picture(unit) - face.points).mean() < 3


def test_a_transformer_backbone_learns_from_stored_features(paths, tmp_path, random_backbones):
    face, shares = PORTRAITS["beagle"], []
    labelled = [Labelled(paths[0], face.points[None])]
    mien.train.train_model(
        mien.train.Pictures(labelled, unlabelled=paths),
        DOG,
        tmp_path / "model",
        mien.train.Recipe(25, 1, base="fast", teacher="fast", backbone="test_vit"),
        on_progress=shares.append,
    )
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    assert "1 labelled pictures, 1 model-labelled" in (tmp_path / "model/README.md").read_text()
    landmarker = load_model(TrackingOptions(model=str(tmp_path / "model"))).landmarker
    reading = landmarker(Frame.from_rgb(face.image), window_around(face.points, DOG))
    untaught = np.abs(face.points - face.points.mean(0)).mean()
    assert np.abs(reading.points - face.points).mean() < 0.7 * untaught
