"""Containers, timestamps and pixel formats: the same spans as a player would show."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from support import HEIGHT, WIDTH, encoded, film, records, spans, subtitled, timeline

CUES = [(0.4, 1.2, "First line here"), (1.6, 2.6, "And then another")]
paint = subtitled(CUES)


def interlace(stream):
    stream.codec_context.options |= {"x264-params": "tff=1"}


FORMS = {
    "late.ts": {"offset": 100},
    "late.flv": {"offset": 7},
    "raw.h264": {},
    "reordered.avi": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "ten bits.mkv": {"pixels": "yuv420p10le"},
    "422.mov": {"pixels": "yuv422p"},
    "full range.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "rgb.mkv": {"codec": "ffv1", "pixels": "bgr0"},
    "interlaced.mp4": {"setup": interlace},
    "100%d a:b [1].mp4": {},
}


@pytest.mark.parametrize("name", FORMS)
async def test_the_same_spans_from_any_form(tmp_path, name):
    path = film(tmp_path / name, paint, 3, **FORMS[name])
    assert await spans(path) == CUES
    assert await spans(path, start=2.2) == [(2.2, 2.6, CUES[1][2])]


async def test_bytes_and_an_odd_width(tmp_path):
    path = film(tmp_path / "a.mp4", lambda t: paint(t).crop((0, 0, 633, 355)), 3, pixels="yuv444p")
    assert await spans(path.read_bytes()) == CUES


async def test_a_tag_that_is_not_utf8(tmp_path):
    tagged = film(tmp_path / "a.avi", paint, 3).read_bytes().replace(b"Lavf", b"Caf\xe9")
    assert await spans(tagged) == CUES


async def test_a_frame_only_when_something_changes(tmp_path):
    assert await spans(film(tmp_path / "a.mkv", paint, times=[0, 0.4, 1.2, 1.6, 2.6, 3])) == CUES


async def test_an_animated_gif():
    first, *rest = (paint(time) for time in (0, 0.4, 1.2, 1.6, 2.6))
    gif = encoded(
        first, "GIF", save_all=True, append_images=rest, duration=[400, 800, 400, 1000, 400]
    )
    assert await spans(gif) == CUES


def rotate(stream):
    stream.set_display_rotation(-90)


def stretch(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


@pytest.mark.parametrize(
    ("stored", "setup"),
    [
        (lambda time: paint(time).transpose(Image.Transpose.ROTATE_90), rotate),
        (lambda time: paint(time).resize((WIDTH // 2, HEIGHT)), stretch),
    ],
)
async def test_read_as_displayed(tmp_path, stored, setup):
    found = await records(film(tmp_path / "a.mp4", stored, 3, setup=setup))
    assert timeline(found) == CUES
    assert np.allclose(np.mean(found[0].box, axis=0), (WIDTH / 2, 315), atol=6)


async def test_size_and_timestamps_that_start_over_in_mid_stream(tmp_path):
    first = film(tmp_path / "a.ts", paint, 2)
    second = film(tmp_path / "b.ts", lambda time: paint(time + 2).resize((960, 540)), 1)
    assert timeline(await records(first.read_bytes() + second.read_bytes())) == CUES


async def test_a_truncated_video_gives_what_it_can_and_then_the_cause(tmp_path):
    whole = film(tmp_path / "a.mp4", paint, 8, options={"movflags": "faststart"}).read_bytes()
    *found, error = await records(whole[: len(whole) * 3 // 4])
    assert timeline(found) == CUES
    assert (error.code, "truncated" in error.message) == ("damaged", True)

    (error,) = await records(film(tmp_path / "b.mp4", paint, 1).read_bytes()[:3000])
    assert "truncated" in error.message


async def test_a_truncated_matroska_file_does_not_pass_as_whole(tmp_path):
    whole = film(tmp_path / "a.mkv", paint, 6).read_bytes()
    assert "truncated" in (await records(whole[: len(whole) // 2]))[-1].message


async def test_audio_and_playlists_are_refused(tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(stream.encode(silence) + stream.encode())
    film(tmp_path / "private.mp4", paint, 1)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    audio, playlist = await records([tmp_path / "a.m4a", tmp_path / "list.mp4"])
    assert (audio.message, playlist.code) == ("the file holds no video stream", "unsupported")
