from fractions import Fraction

import av
import numpy as np
import pytest

from mien.core.errors import InputError
from mien.core.tracks import build_tracks
from mien.media.seeking import TrackedVideo
from mien.media.video import read_frames

COUNT = 90


def film(path, codec, *, uneven=False, first=0):
    """Each frame has a bar of its own height and place."""
    with av.open(str(path), "w") as container:
        options = {"g": "20", "bf": "0" if codec == "mjpeg" else "2", "threads": "1"}
        stream = container.add_stream(codec, 25, options)
        context = stream.codec_context
        context.width, context.height, context.time_base = 96, 64, Fraction(1, 25)
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(COUNT):
            image = np.zeros((64, 96, 3), np.uint8)
            image[: 20 + first + number % 7 * 3, number : number + 6] = 255
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = number + uneven * (number // 3 + 20 * (number > 50))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def tracked(path, **options):
    frames = list(read_frames(path, threads=1, **options))
    attrs = {"width": 96, "height": 64, "slowed": options.get("fps", 25) / 25}
    time, numbers = zip(*((frame.time, frame.index) for frame in frames), strict=True)
    seen = np.ones((len(frames), 1))
    tracks = build_tracks(
        time=time, frame=numbers, face_confidence=seen, software="", source="", attrs=attrs
    )
    return tracks, [frame.whole()[0] for frame in frames]


def assert_exact(path, tracks, pictures):
    last = len(pictures) - 1
    for records in ([last // 2, last // 2 - 1, 3, last], [last - 9, 21, 20, 19, 0, 40]):
        with TrackedVideo(path, tracks) as video:
            for record in records:
                assert np.array_equal(video.frame(record).whole()[0], pictures[record]), record


@pytest.mark.parametrize(
    ("name", "codec", "uneven", "options"),
    [
        ("a.mp4", "h264", True, {}),
        ("a.mov", "h264", False, {"fps": 200, "rate": 100}),
        ("a.mkv", "h264", True, {}),
        ("a.ts", "mpeg2video", False, {}),
        ("a.mts", "h264", False, {}),
        ("a.avi", "h264", False, {}),
        ("a.avi", "mpeg4", False, {}),
        ("a.avi", "mjpeg", False, {}),
    ],
)
def test_a_sought_frame_is_the_one_that_was_tracked(tmp_path, name, codec, uneven, options):
    path = film(tmp_path / name, codec, uneven=uneven)
    assert_exact(path, *tracked(path, **options))


def test_recordings_joined_end_to_end_repeat_their_stamps(tmp_path):
    parts = [film(tmp_path / f"{first}.ts", "mpeg2video", first=first) for first in (0, 20)]
    (path := tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_exact(path, *tracked(path))


def test_a_good_file_is_never_decoded_from_its_start(tmp_path, monkeypatch):
    tracks, pictures = tracked(path := film(tmp_path / "a.mp4", "h264", uneven=True))
    monkeypatch.delattr(TrackedVideo, "_counted")
    assert_exact(path, tracks, pictures)
    with pytest.raises(InputError, match="not that of the picture that was tracked"):
        TrackedVideo(path, tracks.assign_attrs(width=48))
