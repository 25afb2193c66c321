from dataclasses import replace

import cv2
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import mien
from mien.core.tracks import Status
from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.options import TrackingOptions
from mien.simulate.portraits import Motion, Portrait, render_clip, render_frames
from mien.tracking.appearance import colours_at_points
from mien.tracking.detection import assemble_tracks
from mien.tracking.tracker import find_faces, track
from mien.tracking.tracklets import Tracklet

DOG = mien.load_scheme("dog")
FACES = {breed: Portrait.averaged(breed) for breed in ("beagle", "boston", "corgi")}


def tracked(images, model=None):
    model = model or load_model(TrackingOptions())
    frames = (Frame.from_rgb(image, index=i, time=i / 25) for i, image in enumerate(images))
    return assemble_tracks(track(frames, model), "clip")


def test_a_clip_is_tracked_closely_and_its_moving_ear_stands_out(dog_clip):
    path, truth = dog_clip
    tracks = mien.detect(path)
    assert tracks["position"].sizes == {"time": 25, "space": 2, "keypoint": 46, "individual": 1}
    error = np.linalg.norm(tracks["position"].values[..., 0].mT - truth, axis=-1)
    assert error.mean() / DOG.iod(truth).mean() < 0.06
    assert tracks["status"].values.ravel().tolist() == [Status.FOUND] + [Status.FOLLOWED] * 24
    result = mien.dynamics(tracks).iloc[0]
    assert result["E_left_ear"] > 3 * result["E_right_ear"]
    xr.testing.assert_identical(mien.detect(path), tracks)


def test_a_still_face_under_a_moving_camera_reads_as_still_and_blinks_show(tmp_path):
    motion = Motion(roll=12, pan=0.3, noise=3)
    render_clip(tmp_path / "still.mp4", motion=motion, seconds=1.2)
    result = mien.dynamics(mien.detect(tmp_path / "still.mp4")).iloc[0]
    assert result["E_face"] < 0.25 < 1 < result["D_face"]
    blinking = tracked(
        render_frames(FACES["beagle"], Motion(blinks=(0.4,)), np.arange(20) / 25, (384, 384))
    )
    assert np.flatnonzero(blinking["measures"].sel(measure="blink")).tolist() == [10, 11, 12]


def test_confidence_falls_where_the_face_is_hidden():
    face = FACES["beagle"]
    model, hidden = load_model(TrackingOptions()), face.image.copy()
    hidden[int(face.points[DOG.points.index("muzzle_top"), 1]) :] = 40
    window = model.detector(Frame.from_rgb(face.image), thorough=False)[0]
    clear, covered = (
        model.landmarker(Frame.from_rgb(image), window) for image in (face.image, hidden)
    )
    nose = DOG.points.index("nose_middle")
    assert covered.face_confidence < clear.face_confidence > 0.9
    assert covered.confidence[nose] < clear.confidence[nose] - 0.2


def test_a_picture_has_one_frame_and_no_face_is_no_error(tmp_path):
    Image.fromarray(FACES["corgi"].image).convert("L").save(tmp_path / "grey.png")
    Image.new("RGB", (3, 2)).save(tmp_path / "none.png")
    for model in ("fast", "accurate"):
        found = mien.detect(tmp_path / "grey.png", model=model)
        assert np.abs(found["position"].values[0, ..., 0].T - FACES["corgi"].points).mean() < 5
    empty = mien.detect(tmp_path / "none.png")
    assert (empty["time"].values.tolist(), empty.sizes["individual"]) == ([0], 1)
    assert empty["position"].isnull().all()


@pytest.mark.parametrize("degrees", [70, -70])
@pytest.mark.parametrize("breed", FACES)
def test_a_dog_lying_on_its_side_is_found_once(breed, degrees):
    matrix = cv2.getRotationMatrix2D((191.5, 191.5), degrees, 1)
    image = cv2.warpAffine(FACES[breed].image, matrix, (384, 384), borderMode=cv2.BORDER_REPLICATE)
    (face,) = find_faces(Frame.from_rgb(image), load_model(TrackingOptions()))
    assert np.abs(face.points - cv2.transform(FACES[breed].points[None], matrix)).mean() < 5


def test_the_accurate_model_takes_a_second_opinion_on_pictures_and_video_alike():
    frame = Frame.from_rgb(FACES["boston"].image)
    fast, accurate = (load_model(TrackingOptions(model=size)) for size in ("fast", "accurate"))
    alone = find_faces(frame, replace(accurate, refine=fast.refine))[0].points
    both = find_faces(frame, accurate)[0].points
    assert 0.2 < np.abs(both - alone).mean() < 3
    filmed = tracked([FACES["boston"].image], accurate)["position"].values[0, ..., 0].T
    np.testing.assert_allclose(filmed, both, atol=1e-3)
    assert accurate.hash != fast.hash


@pytest.mark.parametrize("part", ["landmarker", "refine", "describe"])
def test_an_internal_error_is_never_taken_for_no_face(part):
    def broken(*arguments):
        raise ZeroDivisionError

    model = replace(load_model(TrackingOptions()), **{part: broken})
    with pytest.raises(ZeroDivisionError):
        tracked([FACES["beagle"].image] * 2, model)


def test_a_device_that_is_not_there_is_explained(dog_clip):
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this machine has CUDA")
    with pytest.raises(mien.UsageError, match="onnxruntime-gpu"):
        mien.detect(dog_clip[0], device="cuda")


@pytest.mark.parametrize("name", ["frenchie_approaches_portrait", "pomeranian_walks_portrait"])
def test_real_dogs_are_covered(shared, name):
    table = mien.dynamics(mien.detect(shared / f"data/dog_videos/{name}.mp4"))
    assert table["coverage"][0] >= 0.8


def test_a_cat_is_not_a_dog(shared):
    tracks = mien.detect(shared / "data/cat_videos/kitten_head_turn.mp4")
    assert tracks["position"].isnull().all()


def test_a_long_tracklet_keeps_every_reading_and_look_but_few_pictures():
    frame, model = Frame.from_rgb(FACES["beagle"].image), load_model(TrackingOptions())
    (face,) = find_faces(frame, model)
    tracklet = Tracklet(replace(model, flow=False, appearance=None), 0, 0, 0)
    for index in range(400):
        tracklet.add(frame, replace(face, presence=index), colours_at_points(face), True)
    assert tracklet.column("presence").ravel().tolist() == list(range(400))
    assert [one.record for one in tracklet.sightings] == list(range(400))
    assert [one.record for one in tracklet.sightings if one.grey is not None] == [*range(0, 400, 4)]
