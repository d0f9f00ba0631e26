"""Draws the samples: `python samples/make.py`."""

import math
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
RATE = 25
ITEMS = [("Flat white", "3.20"), ("Almond croissant", "2.80"), ("Orange juice", "3.50")]
CUES = [
    (0.4, 2.0, "The night train leaves at ten."),
    (2.2, 3.6, "Meet me on platform 3."),
    (3.6, 5.0, "Meet me on platform 8."),
    (5.2, 5.6, "Run!"),
]


def receipt() -> None:
    page = Image.new("L", (520, 340), 250)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(26)
    draw.text((260, 50), "Harbour Cafe", font=ImageFont.load_default(40), anchor="mm")
    for row, (item, price) in enumerate([*ITEMS, ("Total", "9.50")]):
        draw.text((40, 110 + 50 * row), item, font=font)
        draw.text((480, 110 + 50 * row), price, font=font, anchor="ra")
    page.save(HERE / "receipt.png", optimize=True)


def film() -> None:
    font = ImageFont.load_default(34)
    with av.open(HERE / "train.mp4", "w") as container:
        stream = container.add_stream("libx264", RATE, width=854, height=480)
        for index in range(6 * RATE):
            time = index / RATE
            picture = Image.new("RGB", (854, 480), (24, 36, 72))
            draw = ImageDraw.Draw(picture)
            for layer, colour in enumerate([(40, 70, 96), (52, 104, 92), (96, 140, 84)], 1):
                phases = ((x, (x + 60 * layer * time) / 110 + layer) for x in range(0, 864, 8))
                ridge = [(x, 150 + 85 * layer + 36 * math.sin(phase)) for x, phase in phases]
                draw.polygon([*ridge, (864, 480), (0, 480)], colour)
            for start, end, text in CUES:
                if round(start * RATE) <= index < round(end * RATE):
                    draw.text((427, 425), text, "white", font, "mm", stroke_width=2, stroke_fill=0)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


if __name__ == "__main__":
    receipt()
    film()
