"""Containers, timestamps and pixel formats: the same spans as a player would show."""

import math
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from programs import converted
from streamocr import ConfigError, Pipeline
from support import (
    HEIGHT,
    WIDTH,
    encoded,
    film,
    page,
    records,
    spans,
    subtitled,
    timeline,
    write,
)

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


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (2 * WIDTH, 2 * HEIGHT)])
async def test_a_video_that_turns_or_grows_is_read_at_its_new_size(tmp_path, size):
    first = film(tmp_path / "a.ts", lambda _: page("Room 101", size=(WIDTH, HEIGHT)), 1)
    second = film(tmp_path / "b.ts", lambda _: page("Room 101", size=size), 1, offset=1)
    before, after, *_ = await records(first.read_bytes() + second.read_bytes())
    assert (before.text, after.text, before.end) == ("Room 101", "Room 101", after.start)
    assert np.allclose(before.box, after.box, atol=5)


async def test_a_truncated_video_gives_what_it_can_and_then_the_cause(tmp_path):
    whole = film(tmp_path / "a.mp4", paint, 8, options={"movflags": "faststart"}).read_bytes()
    *found, error = await records(whole[: len(whole) * 3 // 4])
    assert timeline(found) == CUES
    assert (error.code, "truncated" in error.message) == ("damaged", True)

    (error,) = await records(film(tmp_path / "b.mp4", paint, 1).read_bytes()[:3000])
    assert "truncated" in error.message


async def test_zeros_after_a_recording_are_its_own_damage_and_not_the_hosts(tmp_path):
    *found, error = await records(film(tmp_path / "a.ts", paint, 3).read_bytes() + bytes(10**6))
    assert (timeline(found), error.code) == (CUES, "damaged")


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


X264 = "-c:v libx264 -preset ultrafast"
TO_HDR = "zscale=tin=bt709:pin=bt709:min=bt709:t=smpte2084:p=bt2020:m=bt2020nc:npl=100"
MADE_BY_FFMPEG = {
    "hdr.mp4": f"-vf {TO_HDR},format=yuv420p10le -color_trc smpte2084 -colorspace bt2020nc {X264}",
    "rare-matrix.mp4": f"-colorspace bt2020c {X264}",
    "mirrored.mp4": f"-vf hflip {X264} -bsf:v h264_metadata=display_orientation=insert:flip=1",
    "fields.ts": "-vf fps=50,tinterlace=4 -flags +ilme+ildct -b:v 3M -bf 2",
    "wrapping.ts": "-c copy -output_ts_offset 95441.5",
    "fragments.mp4": "-c copy -movflags frag_keyframe+empty_moov",
    "longer-sound.mkv": "-f lavfi -i sine=d=6 -c:v copy -c:a flac",
    "cover.mp4": "-i cover.png -map 1 -map 0 -c copy -disposition:v:0 attached_pic",
    "unmarked-cover.mkv": "-i cover.png -map 1 -map 0 -c copy",
    "raw.mjpeg": "-q:v 4",
    "packed.avi": "-c:v rawvideo -pix_fmt yuyv422",
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ffmpeg")
    page("Cover").save(folder / "cover.png")
    return film(folder / "plain.mp4", paint, 3)


@pytest.mark.parametrize("name", MADE_BY_FFMPEG)
async def test_the_same_spans_from_what_ffmpeg_writes(plain, name):
    assert await spans(converted(plain, MADE_BY_FFMPEG[name], name)) == CUES


@pytest.mark.parametrize("name", ["late-start.mkv", "late-start.ts"])
async def test_a_recording_that_begins_between_key_frames_is_not_damaged(plain, name):
    assert await spans(converted(plain, "-ss 0.2 -c copy -copyinkf", name)) == [
        (0, 0.6, CUES[1][2])
    ]


async def test_broadcasts_that_were_joined_play_on(tmp_path):
    first = film(tmp_path / "a.ts", paint, 2)
    second = film(tmp_path / "b.ts", lambda time: paint(time + 2), 1, offset=3600)
    assert timeline(await records(first.read_bytes() + second.read_bytes())) == CUES


@pytest.mark.parametrize("ink", ["black", "white"])
async def test_an_animation_on_transparency(ink):
    clear = "#00000000" if ink == "black" else "#ffffff00"
    first, second = (
        write(Image.new("RGBA", (320, 96), clear), (30, 30), text, fill=ink)
        for text in ("Sale today", "Half price")
    )
    png = encoded(first, save_all=True, append_images=[second], duration=1000)
    assert await spans(png) == [(0, 1, "Sale today"), (1, 2, "Half price")]


async def test_damaged_packets_cost_only_their_own_frames(tmp_path):
    data = bytearray(film(tmp_path / "a.mp4", paint, 8).read_bytes())
    middle = len(data) * 2 // 3
    data[middle : middle + 3000] = bytes(3000)
    *found, error = await records(bytes(data))
    assert (timeline(found), error.code) == (CUES, "damaged")


async def test_progress_through_a_video(plain):
    async with (
        Pipeline(video={"frame_rate": 25}) as ocr,
        ocr.stream(plain, pictures=True) as stream,
    ):
        assert (await anext(stream)).picture.shape == (HEIGHT, WIDTH, 3)
        (progress,) = stream.progress.values()
    assert (0 < progress.done < 1, progress.total, progress.unit) == (True, 3, "seconds")


async def test_scopes_that_read_no_text_sample_frames_in_order_and_resume(plain):
    settings = {"config": "detection", "video": {"frame_rate": 2, "sweep": 1}}
    found = await records(plain, settings, updates=True)
    frames = [each for each in found if each.type == "frame"]
    cued = [
        any(math.dist(np.mean(line.box, 0), (320, 315)) < 9 for line in f.lines) for f in frames
    ]
    assert [frame.time for frame in frames] == [0, 0.5, 1, 1.5, 2, 2.5]
    assert cued == [False, True, True, False, True, True]
    checkpoint = [each for each in found if each.type == "checkpoint"][1]
    rest = [each for each in found[found.index(checkpoint) :] if each.type == "frame"]
    assert await records(plain, settings, resume=checkpoint) == rest
    assert [each.time for each in await records(plain, {"config": "detection"})] == [0, 1, 2]
    with pytest.raises(ConfigError, match="roi"):
        await records(plain, settings, roi=(0, 0, 9, 9))


async def test_frames_of_a_video_have_words_on_request(plain):
    found = await records(plain, {"video": {"frame_rate": 1}}, words=True)
    (line,) = next(each for each in found if each.type == "frame" and each.lines).lines
    assert [word.text for word in line.words] == CUES[0][2].split()
