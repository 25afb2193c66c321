import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import mien
from mien.media import images
from mien.media.video import Video, read_frames, write_video

RED, GREEN = (200, 40, 40), (40, 180, 60)


def marked(width=96, height=64):
    """Dark blue, red at the top left and green at the top right."""
    image = np.full((height, width, 3), (30, 40, 120), np.uint8)
    image[: height // 3, : width // 3], image[: height // 3, -width // 3 :] = RED, GREEN
    return image


def encode(
    path,
    pictures,
    codec="h264",
    pixels="yuv420p",
    fps=25,
    options=None,
    tags=None,
    late=0,
    **settings,
):
    """With `late`, the pictures begin that many frames after a silent sound track."""
    flags = {"movflags": "use_metadata_tags"} if tags and path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=flags) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, fps, options or {})
        height, width = pictures[0].shape[:2]
        for name, value in dict(settings, height=height, width=width, pix_fmt=pixels).items():
            setattr(stream.codec_context, name, value)
        if late:
            sound = container.add_stream("mp2", 48000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 96000), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux(sound.encode(silence))
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = late + number
            space = "itu709" if settings.get("colorspace") == 1 else None
            container.mux(stream.encode(frame.reformat(format=pixels, dst_colorspace=space)))
        container.mux(stream.encode())
    return path


def read_all(path, rate=None, **choice):
    facts = {}
    frames = list(read_frames(path, rate=rate, on_facts=facts.update, **choice))
    return frames, facts["missing_frames"]


def times_of(path, **choice):
    return [frame.time for frame in read_frames(path, **choice)]


def numbered(count):
    return [np.full((32, 32, 3), 6 * i, np.uint8) for i in range(count)]


def assert_shows(frame, expected, tolerance=4):
    picture = frame.whole()[0]
    assert picture.shape == expected.shape
    assert np.percentile(np.abs(picture.astype(int) - expected).max(2), 75) <= tolerance
    assert np.abs(picture[4, 4].astype(int) - expected[4, 4]).max() <= 2 * tolerance


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((1, 0, 0, 1), lambda image: image),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),  # a phone held upright
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_the_display_matrix_is_applied_once(tmp_path, matrix, upright):
    path = encode(tmp_path / "phone.mov", [marked()] * 2)
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert_shows(read_all(path)[0][1], upright(marked()))


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size", "settings"),
    [
        ("hd.mp4", "h264", "yuv420p", (96, 64), {"colorspace": 1}),
        (
            "ten.mov",
            "hevc",
            "yuv420p10le",
            (96, 64),
            {"options": {"x265-params": "log-level=none"}},
        ),
        ("full.avi", "mjpeg", "yuvj422p", (96, 64), {}),
        ("odd.webm", "libvpx-vp9", "yuv420p", (97, 63), {}),
        ("alpha.mov", "png", "rgba", (97, 63), {}),
        ("perro ñ 犬 %d.mkv", "ffv1", "yuv444p", (96, 64), {}),
    ],
)
def test_pixel_formats_give_true_colours(tmp_path, name, codec, pixels, size, settings):
    frames, missing = read_all(
        encode(tmp_path / name, [marked(*size)] * 3, codec, pixels, **settings)
    )
    assert (len(frames), missing) == (3, 0)
    assert_shows(frames[-1], marked(*size))


def test_grey_video(tmp_path):
    grey = marked()[..., [0, 0, 0]].copy()
    assert_shows(read_all(encode(tmp_path / "ir.mkv", [grey], "ffv1", "gray"))[0][0], grey)


def test_pq_reference_white_comes_out_bright(tmp_path):
    white = np.full((64, 96, 3), 148, np.uint8)  # 203 nits
    frame = read_all(encode(tmp_path / "hdr.mp4", [white], pixels="yuv420p10le", color_trc=16))[0][
        0
    ]
    assert 200 < frame.whole()[0].mean() < 230


def test_wide_pixels_are_made_square(tmp_path):
    path = encode(tmp_path / "a.mp4", [marked(72, 64)], sample_aspect_ratio=Fraction(4, 3))
    assert_shows(read_all(path)[0][0], marked(96, 64))


def test_interlaced_video_shows_one_field(tmp_path):
    combed = np.zeros((64, 96, 3), np.uint8)
    combed[::2] = 200
    options = {"x264-params": "tff=1", "crf": "5"}
    frames, _ = read_all(encode(tmp_path / "00001.m2ts", [combed] * 4, options=options))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(4) / 25)
    assert_shows(frames[2], np.full_like(combed, 200))


def test_joined_recordings_of_two_sizes_keep_one_picture_and_one_clock(tmp_path):
    parts = [encode(tmp_path / f"{n}.ts", [marked(96 * n, 64 * n)] * 25) for n in (1, 2)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames, _ = read_all(tmp_path / "both.ts")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 25)
    assert [frame.index for frame in frames if frame.after_break] == [25]
    assert_shows(frames[-1], marked())


def test_variable_rate_keeps_real_times_and_order(tmp_path):
    times = np.r_[0, np.random.default_rng(0).uniform(0.02, 0.09, 39).cumsum()]
    pictures = (np.full((32, 32, 3), 6 * i, np.uint8) for i in range(40))
    write_video(tmp_path / "a.mp4", zip(times, pictures, strict=True), fps=25, quality=10)
    frames, missing = read_all(tmp_path / "a.mp4")
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-4)
    assert [round(frame.whole()[0].mean() / 6) for frame in frames] == list(range(40))
    assert missing == 0


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize(("fps", "stride"), [(10, 1), (30, 1), (48, 1), (50, 2), (60, 2), (120, 4)])
def test_every_kth_frame_is_analysed(tmp_path, suffix, fps, stride):
    pictures = numbered(40)
    frames, missing = read_all(
        encode(tmp_path / f"a.{suffix}", pictures, fps=fps, options={"crf": "8"}), 25
    )
    wanted = list(range(0, 40, stride))
    assert ([frame.index for frame in frames], missing) == (wanted, 0)
    assert [round(frame.whole()[0].mean() / 6) for frame in frames] == wanted
    assert [frame.time for frame in frames] == pytest.approx(np.array(wanted) / fps, abs=1e-3)


def noisy(count):
    return list(np.random.default_rng(0).integers(0, 255, (count, 48, 48, 3), dtype=np.uint8))


def test_the_same_frames_give_the_same_file(tmp_path):
    paths = [tmp_path / f"{take}.mp4" for take in range(3)]
    for path in paths:
        write_video(path, zip(np.arange(30) / 25, noisy(30), strict=True), fps=25)
    assert len({path.read_bytes() for path in paths}) == 1


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_cut_off_video_keeps_what_decoded_and_counts_the_rest(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "mp4":
        write_video(path, zip(np.arange(60) / 25, noisy(60), strict=True), fps=25)
    else:
        encode(path, noisy(60))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, missing = read_all(path)
    decoded = sum(bool(frame.planes) for frame in frames)
    assert 20 < decoded < 35
    assert decoded + missing == 60


def test_a_damaged_frame_keeps_its_record(tmp_path):
    path = encode(tmp_path / "a.mov", noisy(10), "mjpeg", "yuvj420p")
    with av.open(str(path)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][4]
    data = bytearray(path.read_bytes())
    data[start : start + size] = bytes(size)
    path.write_bytes(data)
    frames, missing = read_all(path)
    assert [frame.index for frame in frames] == list(range(10))
    assert ([frame.index for frame in frames if not frame.planes], missing) == ([4], 1)


def test_a_playlist_never_opens_another_file(tmp_path):
    encode(tmp_path / "other.mp4", [marked()])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(mien.InputError, match=r"list\.mp4: not a video"):
        read_all(tmp_path / "list.mp4")


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(mien.InputError, match="96 x 64 pixels is over the limit"):
        read_all(encode(tmp_path / "a.mp4", [marked()]))


def test_stopping_early_ends_the_decoder(tmp_path):
    import threading

    before = threading.active_count()
    with Video(encode(tmp_path / "a.mp4", noisy(60))) as video:
        assert next(iter(video)).index == 0
    assert threading.active_count() == before


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_given_indices_are_the_frames_that_come(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", numbered(40), options={"crf": "8"})
    frames, _ = read_all(path, indices=[38, 2, 17, 2, 18])
    assert [frame.index for frame in frames] == [2, 17, 18, 38]
    assert [round(frame.whole()[0].mean() / 6) for frame in frames] == [2, 17, 18, 38]
    assert times_of(path, indices=[]) == []
    with pytest.raises(mien.InputError, match="has no frame 40"):
        times_of(path, indices=[3, 40])


def test_a_picture_is_one_frame(tmp_path):
    Image.fromarray(marked()).save(tmp_path / "a.png")
    assert times_of(tmp_path / "a.png") == times_of(tmp_path / "a.png", indices=[0]) == [0]
    with pytest.raises(mien.InputError, match="has no frame 1"):
        times_of(tmp_path / "a.png", indices=[0, 1])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_tag_in_latin_1_does_not_stop_a_video(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", numbered(3), tags={"title": "Chien ?g?"})
    assert b"Chien ?g?" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Chien ?g?", "Chien âgé".encode("latin-1")))
    assert len(times_of(path)) == 3


@pytest.mark.parametrize(
    ("tag", "stored", "real"),
    [
        ("120.000000", 30, 120),
        ("240", 240, 240),  # slow motion that is stored in real time
        ("30.000000", 12, 12),  # dim light
        ("60.000000", 30, 30),
        ("6.000000", 30, 6),  # a time-lapse
        ("0", 30, 30),
        ("fast", 30, 30),
    ],
)
def test_androids_capture_rate_gives_real_time(tmp_path, tag, stored, real):
    tags = {"com.android.capture.fps": tag}
    path = encode(tmp_path / "a.mp4", numbered(40), fps=stored, tags=tags)
    frames, missing = read_all(path, 25)
    wanted = np.arange(0, 40, max(1, real // 25))
    assert ([frame.index for frame in frames], missing) == (wanted.tolist(), 0)
    assert [frame.time for frame in frames] == pytest.approx(wanted / real, abs=1e-4)
    assert [round(frame.whole()[0].mean() / 6) for frame in frames] == wanted.tolist()


@pytest.mark.parametrize(("capture", "real"), [("100p", 100), ("25.00p", 25), ("50i", 25)])
def test_sonys_slow_and_quick_mode_gives_real_time(tmp_path, capture, real):
    path = encode(tmp_path / "C0001.MP4", numbered(8))
    xml = f'<VideoFrame videoCodec="AVC" captureFps="{capture}" formatFps="25p"/>'.encode()
    path.write_bytes(path.read_bytes() + struct.pack(">I4s", 8 + len(xml), b"free") + xml)
    assert times_of(path) == pytest.approx(np.arange(8) / real)


def test_a_stated_rate_overrules_the_file(tmp_path):
    tags = {"com.android.capture.fps": "240"}
    path = encode(tmp_path / "a.mp4", numbered(8), fps=30, tags=tags)
    assert times_of(path, fps=30) == pytest.approx(np.arange(8) / 30)
    assert times_of(path, fps=100, rate=25) == pytest.approx([0, 0.04])
    with pytest.raises(mien.UsageError, match="fps must be a positive"):
        times_of(path, fps=0)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_video_that_starts_after_its_sound_is_timed_as_a_player_times_it(tmp_path, suffix):
    frames, missing = read_all(encode(tmp_path / f"a.{suffix}", numbered(20), fps=50, late=75), 25)
    assert ([frame.index for frame in frames], missing) == (list(range(0, 20, 2)), 0)
    # The sound's encoder adds 10 ms of its own before it.
    assert [frame.time for frame in frames] == pytest.approx(1.5 + np.arange(10) / 25, abs=0.011)


def test_tracks_say_how_the_video_was_stored(tmp_path):
    tags = {"com.android.capture.fps": "100"}
    path = encode(tmp_path / "a.mp4", noisy(8), "mjpeg", "yuvj420p", tags=tags)
    with pytest.warns(UserWarning, match="filmed at 4 times the rate"):
        tracks = mien.detect(path)
    assert tracks["time"].values == pytest.approx([0, 0.04])
    assert (tracks.attrs["codec"], tracks.attrs["slowed"]) == ("mjpeg", 4)
    assert 0.8 < tracks.attrs["bit_rate"] * 0.08 / (8 * path.stat().st_size) < 1
