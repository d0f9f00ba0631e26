"""Draws the calibration pictures: `python -m streamocr.stages.models.calibration.make FONTS`.

FONTS is a folder that holds the DejaVu, Liberation and Noto CJK families, whose licences put no
condition on pictures set in them. Text and backgrounds are random, and come from nowhere else.
"""

import random
import string
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from streamocr.stages.models.calibration import LINES, PAGES, Sheet
from streamocr.stages.shapes.tensors import Array

Colour = tuple[int, ...]

WORDS = (
    "the of and to in is for that with on as at by from this will all not are you total date "
    "invoice cash change tax price street road open sale exit station coffee office number name "
    "address telephone report meeting quickly yellow subject received market thank welcome little "
    "Straße größer café déjà año información città średni für être zwölf jazz quiz following"
)
HAN = (
    "的一是在不了有和人这中大为上个国我以要他时来用们生到作地于出就分对成会可主发年动同工也能下过"
    "子说产种面而方后多定行学法所民得经十三之进着等部度家电力里如水化高自二理起小物现实加量都两体"
    "制机当使点从业本去把性好应开它合还因由其些然前外天政四日那社义事平形相全表间样与关各重新线内"
    "数正心反你明看原又么利比或但质气第向道命此变条只没结解问意建月公无系军很情者最立代想已通并提"
    "姓名址申请签章编号销售价格邮费優質產龍灣鐵驗藏疆赢あいうえおのはをにですカタナート"
    "，。：（）、"  # noqa: RUF001
)
LOOKS = ("clean", "noisy", "photographed")

draws = random.Random(0)
noise = np.random.default_rng(0)


def latin_word() -> str:
    if draws.random() < 0.3:
        signs = draws.choice([string.digits + "0.,-/:", string.ascii_letters + string.punctuation])
        return "".join(draws.choices(signs, k=draws.randint(1, 8)))
    word = draws.choice(WORDS.split())
    return draws.choice([word, word, word.title(), word.upper()])


def phrase(fonts: list[Path], size: int, words: int) -> tuple[str, ImageFont.FreeTypeFont]:
    han = draws.random() < 0.35
    font = ImageFont.truetype(draws.choice([f for f in fonts if ("CJK" in f.name) == han]), size)
    if han:
        runs = ("".join(draws.choices(HAN, k=draws.randint(2, 6))) for _ in range(words))
        return "".join(run + latin_word() * (draws.random() < 0.2) for run in runs), font
    return draws.choice([" ", " ", "  "]).join(latin_word() for _ in range(words)), font


def colour(low: int, high: int) -> Colour:
    grey, vivid = draws.randint(low, high), draws.choice([0.1, 0.3, 1])
    return tuple(round(grey + vivid * (draws.randint(low, high) - grey)) for _ in range(3))


def colours(look: str) -> tuple[Colour, Colour]:
    """Paper and ink."""
    if look != "photographed" and draws.random() < 0.7:
        return (draws.choice([255, 255, 225]),) * 3, (draws.choice([0, 0, 70, 130]),) * 3
    light, dark = colour(130, 255), colour(0, 120)
    return draws.choice([(light, dark), (dark, light)])


def scenery(size: tuple[int, int], paper: Colour, clutter: int) -> Image.Image:
    picture = Image.new("RGB", size, paper)
    pen = ImageDraw.Draw(picture)
    for _ in range(clutter):
        x, y = draws.randrange(-40, size[0]), draws.randrange(-40, size[1])
        across, down = (draws.randint(1, draws.choice([6, 30, 150])) for _ in range(2))
        draw, ink = getattr(pen, draws.choice(["rectangle", "ellipse", "line"])), colour(0, 255)
        for copy in range(draws.choice([1, 1, 1, 6])):  # rows of things look like letters
            left = x + copy * (across + 4)
            draw((left, y, left + across, y + down), fill=ink)
    return picture


def mottle(size: tuple[int, int], cells: int, depth: float) -> Array:
    field = Image.fromarray(noise.normal(0.95, depth, (cells, cells)).astype(np.float32))
    return np.array(field.resize(size, Image.Resampling.BICUBIC))[..., None]


def worn(picture: Image.Image, look: str, blur: float) -> Image.Image:
    if look == "clean":
        return picture
    pixels = np.array(picture.filter(ImageFilter.GaussianBlur(draws.uniform(0, blur))), float)
    if look == "photographed":
        streak = draws.choice([1, 1, 3, 5])  # the camera moved
        pixels = np.mean([np.roll(pixels, by, axis=1) for by in range(streak)], axis=0)
        pixels *= mottle(picture.size, 4, 0.2) * mottle(picture.size, 24, draws.uniform(0, 0.1))
    pixels += noise.normal(
        0, draws.uniform(1, 6 if look == "photographed" else 16), (*pixels.shape[:2], 1)
    )
    if look == "noisy" and draws.random() < 0.4:  # a fax
        pixels = 255.0 * (pixels.mean(axis=2, keepdims=True) > pixels.mean() * 0.8).repeat(
            3, axis=2
        )
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def line(fonts: list[Path], look: str) -> Image.Image:
    paper, ink = colours(look)
    size = (round(LINES.width * draws.uniform(0.9, 1.4)), LINES.height)
    picture = scenery(size, paper, clutter=draws.choice([0, 0, 3]) * (look == "photographed"))
    text, font = phrase(fonts, draws.randint(26, 44), words=10)
    pen = ImageDraw.Draw(picture)
    pen.text((draws.randint(2, 14), draws.randint(21, 27)), text, ink, font, anchor="lm")
    if draws.random() < 0.15:
        pen.line((0, 43, size[0], 43), ink, 2)
    shrink = draws.choice([1, 1, 2, 3])  # most real lines are enlarged to reach the network
    picture = worn(picture, look, blur=2).reduce(shrink)
    picture = picture.resize((LINES.width, LINES.height), Image.Resampling.BILINEAR)
    if draws.random() < 0.2:
        picture.paste((128,) * 3, (LINES.width - draws.randint(8, 90), 0, *picture.size))  # padding
    return picture


def page(fonts: list[Path], look: str) -> Image.Image:
    paper, ink = colours(look)
    scene = look == "photographed"
    picture = scenery((PAGES.width, PAGES.height), paper, clutter=draws.choice([60, 400]) * scene)
    pen, top = ImageDraw.Draw(picture), draws.randint(0, 40)
    while top < PAGES.height:
        size = draws.choice([10, 14, 18, 24, 48, 90] if scene else [8, 10, 12, 14, 18, 24, 48])
        text, font = phrase(fonts, size, draws.randint(1, 3 if scene else 10))
        corner = (draws.randint(0, PAGES.width // 2), top)
        if scene:
            paper, ink = colours(look)
            pen.rectangle(pen.textbbox(corner, text, font, stroke_width=size // 3), paper)
        elif draws.random() < 0.2:
            pen.line((0, top, PAGES.width, top), ink)
        pen.text(corner, text, ink, font)
        top += round(size * draws.choice([1.3, 1.3, 2, 4]))
    tilt = draws.uniform(-15, 15) if scene else draws.choice([0, 0, 1, 90])
    return worn(
        picture.rotate(tilt, Image.Resampling.BICUBIC, fillcolor=paper), look, blur=1 + scene
    )


def save(sheet: Sheet, pictures: list[Image.Image]) -> None:
    Image.fromarray(np.vstack([np.array(it) for it in pictures])).save(sheet.path, quality=70)


def main(folder: Path) -> None:
    families = ("DejaVu", "Liberation", "NotoS*CJK")
    fonts = sorted(path for family in families for path in folder.rglob(f"{family}*.tt[fc]"))
    fonts = [path for path in fonts if "Math" not in path.name]
    save(LINES, [line(fonts, look) for look in LOOKS * 48])
    save(PAGES, [page(fonts, look) for look in (*LOOKS, "photographed") * 8])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
