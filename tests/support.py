"""Pictures and films with known text, and short ways to read them."""

import io
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamocr import Pipeline

SAMPLES = Path(__file__).parent.parent / "samples"
DATA = Path(__file__).parent / "data"
COMMAND = str(Path(sys.executable).parent / "streamocr")
WIDTH, HEIGHT, RATE = 640, 360, 25


def write(image, xy, text, size=28, fill="black", **options):
    ImageDraw.Draw(image).text(xy, text, fill, ImageFont.load_default(size), **options)
    return image


def page(*lines, size=(560, 200), mode="RGB", paper="white", ink="black"):
    image = Image.new(mode, size, paper)
    for row, line in enumerate(lines):
        write(image, (30, 30 + 50 * row), line, fill=ink)
    return image


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def book(kind, count, size=(560, 96), **options):
    first, *rest = (page(f"Page {number + 1}", size=size) for number in range(count))
    return encoded(first, kind, save_all=True, append_images=rest, **options)


def texts(frame):
    return [line.text for line in frame.lines]


async def records(inputs, settings=None, **options):
    async with Pipeline(**settings or {}) as ocr, ocr.stream(inputs, **options) as stream:
        return [record async for record in stream]


async def spans(inputs, **options):
    found = await records(inputs, **options)
    assert {record.type for record in found} <= {"span"}, found
    return timeline(found)


def timeline(found):
    spans = (record for record in found if record.type == "span")
    return sorted((round(span.start, 2), round(span.end, 2), span.text) for span in spans)


def streamocr(*arguments, **options):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=120, **{"text": True} | options)


def footage(time, scene=0):
    """Coloured blobs that glide by, different in each scene."""
    blobs = np.random.default_rng(scene).integers(0, 220, (9, 40, 3), np.uint8)
    wide = cv2.resize(blobs, (2 * WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(np.roll(wide, -int(time * 90), axis=1)[:, :WIDTH])


def subtitle(image, text, xy=(WIDTH / 2, 315), size=26):
    return write(image, xy, text, size, "white", anchor="mm", stroke_width=2, stroke_fill="black")


def subtitled(cues, cuts=()):
    """A painter of `(start, end, text)` cues over footage."""

    def paint(time):
        image = footage(time, sum(time >= cut for cut in cuts))
        for start, end, text in cues:
            if start - 1e-6 <= time < end - 1e-6:
                for row, line in enumerate(reversed(text.split("\n"))):
                    subtitle(image, line, (WIDTH / 2, 315 - 36 * row))
        return image

    return paint


def film(path, paint, seconds=0, *, times=None, codec="libx264", pixels="yuv420p", **more):
    """`more` may hold `offset` (seconds), `options` (the container's) and `setup(stream)`."""
    times = times or [index / RATE for index in range(round(seconds * RATE))]
    tick = Fraction(1, RATE)
    with av.open(f"file:{path}", "w", container_options=more.get("options", {})) as container:
        stream = container.add_stream(codec, RATE, pix_fmt=pixels)
        stream.codec_context.width, stream.codec_context.height = paint(0).size
        if codec == "libx264":
            stream.codec_context.options = {
                "preset": "veryfast",
                "crf": "21",
                "g": "50",
                "threads": "1",
            }
        else:
            stream.codec_context.bit_rate = 4_000_000
        more.get("setup", id)(stream)
        for time in times:
            frame = av.VideoFrame.from_image(paint(time))
            frame.time_base, frame.pts = tick, round((time + more.get("offset", 0)) * RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
