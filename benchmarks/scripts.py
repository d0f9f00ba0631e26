"""How often drawn text in another script is noticed, and readable text wrongly reported."""

import argparse
import asyncio
import io
import random
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from fontTools.ttLib import TTFont
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from harness import report
from streamocr import Pipeline

FOREIGN = ("ru", "ko", "vi", "el", "ar", "th", "hi", "he")
READABLE = ("de", "pl", "pt", "tr", "ja", "zh_Hans")
PICTURES, LINES, SIZE = 12, 6, (960, 540)


def sentences(folder: Path, language: str) -> list[str]:
    texts = (it.read_text("utf-8") for it in folder.glob(f"**/{language}/LC_MESSAGES/*.po"))
    found = re.findall(r'^msgstr "([^"%{<\\]{12,})"$', "\n".join(texts), re.MULTILINE)
    return sorted({it[:32].strip() for it in found if language in READABLE or not it.isascii()})


@cache
def letters(font: Path) -> set[str]:
    with TTFont(font, fontNumber=0, lazy=True) as opened:
        return set(map(chr, opened.getBestCmap()))


def drawn(lines: list[str], font: Path, chance: random.Random) -> bytes:
    """Print, a scan, a dark screen, or outlined subtitles over a texture."""
    kind, size = (
        chance.choice(["print", "scan", "dark", "outlined"]),
        chance.choice([14, 20, 28, 40]),
    )
    noise = np.random.default_rng(chance.randrange(2**32))
    picture = Image.new("RGB", SIZE, "#222" if kind == "dark" else "white")
    if kind == "outlined":
        picture = Image.fromarray(noise.integers(0, 256, (27, 48, 3), np.uint8)).resize(SIZE)
    ink, face = "black" if kind in ("print", "scan") else "white", ImageFont.truetype(font, size)
    outline = {"stroke_width": (kind == "outlined") * size // 14, "stroke_fill": "black"}
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((30, 60 + 84 * row), line, ink, face, "lm", **outline)
    if kind == "scan":
        soft = np.asarray(picture.filter(ImageFilter.GaussianBlur(size / 35))) * 0.75 + 30
        picture = Image.fromarray(noise.normal(soft, 8).clip(0, 255).astype(np.uint8))
    picture.save(file := io.BytesIO(), "JPEG", quality=75)
    return file.getvalue()


async def measured(ocr: Pipeline, texts: list[str], fonts: list[Path]) -> Counter[str]:
    chance, counts = random.Random(0), Counter[str]()
    while counts["pictures"] < PICTURES:
        lines = chance.sample(texts, LINES)
        if able := [font for font in fonts if set("".join(lines)) <= letters(font)]:
            font = chance.choice(able)
            page, lone = [await ocr.read(drawn(it, font, chance)) for it in (lines, lines[:1])]
            junk = sum(any(it not in " ".join(lines) for it in a.text.split()) for a in page.lines)
            counts.update(pictures=1, pages=int(bool(page.unread)), lone=int(bool(lone.unread)))
            counts["junk"] += junk
    return counts


async def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", type=Path, help="a folder of fonts, such as Noto")
    parser.add_argument("translations", type=Path, help="a folder of .po files, such as Django")
    given = parser.parse_args()
    fonts, rows = sorted(given.fonts.glob("**/*.[ot]t[fc]")), {}
    print(f"| language | of {PICTURES} pages, reported | of {PICTURES} lone lines | wrong lines |")
    async with Pipeline() as ocr:
        for name in (*FOREIGN, *READABLE):
            row = rows[name] = await measured(ocr, sentences(given.translations, name), fonts)
            print(f"| {name} | {row['pages']} | {row['lone']} | {row['junk']} |", flush=True)
    noticed = sum(rows[name]["pages"] for name in FOREIGN) / (PICTURES * len(FOREIGN))
    false = sum(rows[name]["pages"] + rows[name]["lone"] for name in READABLE)
    return all([report("noticed", noticed, at_least=0.9), report("false alarms", false, at_most=0)])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
