import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mien.audit.dogs import misses_close_up
from mien.audit.pictures import paste
from mien.core.errors import UsageError


@given(st.integers(0, 1000), st.sets(st.sampled_from(["top", "bottom", "left", "right"])))
def test_a_cut_off_dog_stays_against_the_edge(seed, cut):
    mask = np.zeros((60, 80), bool)
    rows = slice(0 if "top" in cut else 20, 60 if "bottom" in cut else 40)
    mask[rows, 0 if "left" in cut else 30 : 80 if "right" in cut else 55] = True
    white = np.full((60, 80, 3), 255, np.uint8)
    dog = paste(white, mask, white * 0, np.random.default_rng(seed))[..., 0] > 127
    edges = {"top": dog[0], "bottom": dog[-1], "left": dog[:, 0], "right": dog[:, -1]}
    assert all(edges[name].any() for name in cut)
    assert 0.45 <= dog.sum() / mask.sum() <= 1


def scenes_of(world, data, **design):
    (stage,) = world.audit(data, [world.reads_dog], **design).stages.values()
    return dict(stage.show(stage.dataset.items[0]))


def test_scenes_differ_in_background_alone_and_masks_are_cached(world):
    data = world.pictures(1)
    scenes = scenes_of(world, data, only=None)
    assert list(scenes) == [
        *("original", "repeat", "pasted_back", "no_background"),
        *("from_happy", "from_sad", "bars", "background_only"),
    ]
    dogs = {name: picture[..., 2] > 235 for name, picture in scenes.items()}
    assert (dogs["pasted_back"] == dogs["from_sad"]).mean() > 0.99
    assert (dogs["pasted_back"] != dogs["original"]).any()
    assert not dogs["background_only"].any()
    calls, again = world.finder.calls, scenes_of(world, data, only=None)
    assert world.finder.calls == calls
    assert all(np.array_equal(again[name], scenes[name]) for name in scenes)


def test_a_picture_without_a_dog_keeps_only_the_scenes_that_need_none(world):
    data = world.pictures(1)
    Image.new("RGB", (30, 30), "red").save(data / "angry/angry0.png")
    assert list(scenes_of(world, data, only=["other_classes", "bars"])) == [
        "original",
        "repeat",
        "bars",
    ]
    with pytest.raises(UsageError, match='no scene "grass"'):
        scenes_of(world, data, only=["grass"])


def test_an_inverted_close_up_is_noticed():
    dog, box = np.pad(np.ones((30, 30), bool), 5), np.array([0.0, 0, 40, 40])
    assert not misses_close_up(dog, box)
    assert misses_close_up(~dog, box)
