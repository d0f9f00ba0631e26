"""A decoded image as a viewer shows it: upright, 8-bit RGB, on a backdrop that shows its text."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from PIL import ExifTags, Image

from streamocr.stages.errors import InputError
from streamocr.stages.shapes.tensors import Array

MOST_PIXELS = 150_000_000
LONGEST_SIDE = 100_000
STRIP = 4_000_000  # pixels that are converted at once, so that a large picture is not held twice

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        raise too_large(f"{width}x{height}")
    if not width * height:
        raise InputError("the picture has no pixels")


def too_large(what: str) -> InputError:
    limits = f"{MOST_PIXELS // 10**6} megapixels, and {LONGEST_SIDE:,} pixels a side"
    return InputError(f"{what} is over the limit of {limits}", "too_large")


def pixels_of(image: Image.Image) -> Array:
    check_size(*image.size)
    size = _displayed_size(image)
    check_size(*size)
    image.load()  # a TIFF is turned as it loads, and then has no orientation
    turn = _UPRIGHT.get(orientation_of(image))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if size != image.size:
        mode = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert("RGBA" if image.has_transparency_data else mode).resize(size)
    return _rgb(image if turn is None else image.transpose(turn))


def pixels_in_memory(held: Image.Image | Array) -> Array:
    if isinstance(held, Image.Image):
        return pixels_of(held)
    if held.dtype != np.uint8 or held.ndim < 2 or held.shape[2:] not in ((), (3,), (4,)):
        shape = "x".join(map(str, held.shape))
        raise InputError(f"an array must be uint8 grey, RGB or RGBA, not {held.dtype} {shape}")
    check_size(held.shape[1], held.shape[0])
    return held.copy() if held.shape[2:] == (3,) else pixels_of(Image.fromarray(held))


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):  # viewers pass over damaged EXIF data
        turn = int(image.getexif()[ExifTags.Base.Orientation])
        return turn if turn in _UPRIGHT else 1
    return 1


def _displayed_size(image: Image.Image) -> tuple[int, int]:
    """A fax has half, or twice, as many dots down as across."""
    tags, tall = getattr(image, "tag_v2", {}), 1.0
    with suppress(KeyError, TypeError, ZeroDivisionError):
        tall = float(tags[ExifTags.Base.XResolution]) / float(tags[ExifTags.Base.YResolution])
    if not 1.2 < max(tall, 1 / (tall or 1)) < 5:
        return image.size
    if orientation_of(image) > 4:  # its size is given turned, and its resolution is not
        tall = 1 / tall
    return round(image.width * max(1 / tall, 1)), round(image.height * max(tall, 1))


def _eight_bits(image: Image.Image) -> Image.Image:
    """Deep greys seldom use their whole range. A lone hot or dead pixel does not set it."""
    deep = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    pair = np.ones((1, 2), np.uint8)
    low = cv2.dilate(deep, pair, borderType=cv2.BORDER_REFLECT_101).min()
    high = cv2.erode(deep, pair, borderType=cv2.BORDER_REFLECT_101).max()
    if low >= high:
        low, high = deep.min(), deep.max()
    gain = 255 / (float(high) - float(low) or 1)
    shades = cv2.convertScaleAbs(
        deep.clip(low, high, out=deep), alpha=gain, beta=-gain * float(low)
    )
    return Image.fromarray(shades)


def _backdrop(image: Image.Image) -> int:
    """White, black or grey: whichever the visible pixels resemble least."""
    shades = np.zeros(256, int)
    for _, strip in _strips(image, "RGBA"):
        shades += strip.convert("L").histogram(strip.getchannel("A"))
    return min((255, 0, 128), key=lambda shade: shades[max(shade - 50, 0) : shade + 50].sum())


def _rgb(image: Image.Image) -> Array:
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    backdrop = _backdrop(image) if image.has_transparency_data else None
    for top, strip in _strips(image, "RGB" if backdrop is None else "RGBA"):
        flat = strip
        if backdrop is not None:
            flat = Image.new("RGB", strip.size, (backdrop,) * 3)
            flat.paste(strip, mask=strip)
        pixels[top : top + strip.height] = np.asarray(flat)
    return pixels


def _strips(image: Image.Image, mode: str) -> Iterator[tuple[int, Image.Image]]:
    rows = STRIP // image.width
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height))).convert(mode)
