"""Files that are damaged at random or past a limit: a result or an `error`, and nothing worse."""

import json
import os
import random
import struct
import subprocess
import sys
import zlib

import av
import pypdfium2 as pdfium
import pytest
from PIL import Image

from support import COMMAND, SAMPLES, encoded, film, page, subtitle

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "6"))


def originals(folder):
    small = page("Total 44", size=(160, 80))
    several = {"save_all": True, "append_images": [small.rotate(180), small]}
    yield "receipt.png", (SAMPLES / "receipt.png").read_bytes()
    yield "train.mp4", (SAMPLES / "train.mp4").read_bytes()
    for kind in ("JPEG", "WEBP", "AVIF", "HEIF", "BMP", "JPEG2000"):
        yield f"one.{kind}", encoded(small, kind)
    for kind in ("TIFF", "PDF", "GIF", "PNG"):
        yield (
            f"several.{kind}",
            encoded(small, kind, **several, compression="tiff_lzw", dpi=(200, 200)),
        )
    for name in ("a.mkv", "a.ts", "a.avi", "a.flv", "a.h264"):
        clip = film(
            folder / name, lambda _: subtitle(Image.new("RGB", (160, 80)), "44", (80, 40)), 1
        )
        yield name, clip.read_bytes()


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 3, 20])):
        # Headers and indexes lie near the ends.
        at = int(len(data) * chance.betavariate(0.3, 0.5)) % max(len(data), 1)
        size = chance.choice([1, 1, 4, 200])
        match chance.choice(["noise", "noise", "extreme", "extreme", "cut", "hole"]):
            case "noise":
                data[at : at + size] = chance.randbytes(size)
            case "extreme":
                data[at : at + size] = bytes([chance.choice([0, 127, 255])]) * size
            case "hole":
                del data[at : at + size]
            case "cut":
                del data[max(at, len(data) // 2) :]
    return data


def test_random_damage(tmp_path):
    paths = []
    for name, data in originals(tmp_path):
        for seed in range(ROUNDS):
            paths.append(tmp_path / f"{seed}-{name}")
            paths[-1].write_bytes(damaged(data, random.Random(paths[-1].name)))
    command = [COMMAND, "run", "--updates", *paths, SAMPLES / "receipt.png"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=100 * ROUNDS)
    *found, last = map(json.loads, run.stdout.splitlines())
    assert (run.returncode, last["lines"][0]["text"]) == (1, "Harbour Cafe")
    assert {record["source"] for record in found} == set(map(str, paths))
    assert [record for record in found if record.get("code") in ("failed", "host")] == []
    assert "Traceback" not in run.stderr


def png_claiming(width, height):
    png = encoded(Image.new("1", (8, 8)))
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def jpeg_claiming(side):
    jpeg = encoded(Image.new("RGB", (8, 8)), "JPEG")
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :]


def tiff_of(pages, last_side=1):
    tiff = bytearray(b"II*\0" + struct.pack("<I", 8))
    for left in reversed(range(pages)):
        side = 1 if left else last_side
        tags = {256: side, 257: side, 258: 8, 262: 1, 273: 0, 279: 1}
        tiff += struct.pack("<H", len(tags))
        tiff += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        tiff += struct.pack("<I", len(tiff) + 4 if left else 0)
    return tiff


def save_pdf(path, pages):
    with pdfium.PdfDocument.new() as document:
        for _ in range(pages):
            document.new_page(9, 9).close()
        document.save(path)


def save_vast_video(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", 1, width=16_000, height=16_000, pix_fmt="yuvj420p")
        packet = av.Packet(jpeg_claiming(16_000))
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        container.mux(packet)


UNDER_A_CAP = """
import resource, sys, psutil
from streamocr import InputError
from streamocr.pipeline.sources import video
from streamocr.pipeline.sources.pdf import document
from streamocr.pipeline.sources.inputs import single
from streamocr.pipeline.sources.media import Pages, survey

memory, seconds = psutil.Process().memory_info().vms + 300_000_000, 60
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
for source in map(single, sys.argv[1:]):
    try:
        contents = survey(source)
        Pages(source, contents).load(contents.pages - 1)
    except InputError as error:
        print(error.code, "limit" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    gif = encoded(Image.new("P", (8, 8)), "GIF")
    files = {
        "area.png": png_claiming(13_000, 12_000),
        "vast.png": png_claiming(2**31 - 1, 2**31 - 1),
        "side.png": png_claiming(1, 100_001),
        "vast.jpg": jpeg_claiming(65_000),
        "vast.gif": gif[:6] + b"\xff" * 4 + gif[10:],
        "last page.tif": tiff_of(3, last_side=100_000),
        "pages.tif": tiff_of(200_000),
        "vast.y4m": b"YUV4MPEG2 W16000 H9000 F25:1 C420\nFRAME\n",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    save_pdf(tmp_path / "pages.pdf", 20_001)
    save_vast_video(tmp_path / "vast.avi")
    paths = sorted(tmp_path.iterdir())
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True
    )
    assert dict(zip(paths, run.stdout.splitlines(), strict=False)) == dict.fromkeys(
        paths, "too_large True"
    ), run.stderr
