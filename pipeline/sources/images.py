"""Images as a viewer shows them: upright, 8-bit RGB, on a backdrop that shows their text."""

from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from stages.errors import InputError
from stages.shapes.tensors import Array

register_heif_opener()

# Pillow's other formats are obscure, or run outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM", "JPEG2000")
MOST_PIXELS = 150_000_000
LONGEST_SIDE = 100_000
MOST_PAGES = 20_000


def open_image(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise _too_large("the picture") from None


def page_frames(image: Image.Image) -> list[int]:
    """The frames that are pages. Where the file breaks off, one more stands for the error."""
    frames = [image.tell()]
    paged = image.format in ("TIFF", "WEBP", "AVIF")  # elsewhere, extra frames are previews
    for frame in range(1, MOST_PAGES + 1 if paged else 0):
        try:
            image.seek(frame)
        except EOFError:
            break
        except Exception:
            return [*frames, frame]
        frames.append(frame)
    return frames


def page_of(image: Image.Image, frames: list[int], index: int) -> Array:
    image.seek(frames[index])
    return pixels_of(image)


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        raise _too_large(f"{width}x{height}")
    if not width * height:
        raise InputError("the picture has no pixels")


def _too_large(what: str) -> InputError:
    limits = f"{MOST_PIXELS // 10**6} megapixels, and {LONGEST_SIDE:,} pixels a side"
    return InputError(f"{what} is over the limit of {limits}", "too_large")


def pixels_of(image: Image.Image) -> Array:
    check_size(*image.size)
    image = ImageOps.exif_transpose(_with_square_pixels(image))
    if image.mode.startswith(("I", "F")):  # deep greys seldom use their whole range
        deep = np.asarray(image, np.float32)
        image = Image.fromarray(
            cv2.normalize(deep, deep.copy(), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        )
    if image.has_transparency_data:
        image = _flattened(image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def pixels_in_memory(held: Image.Image | Array) -> Array:
    if isinstance(held, Image.Image):
        return pixels_of(held)
    if held.dtype != np.uint8 or held.ndim < 2 or held.shape[2:] not in ((), (3,), (4,)):
        shape = "x".join(map(str, held.shape))
        raise InputError(f"an array must be uint8 grey, RGB or RGBA, not {held.dtype} {shape}")
    check_size(held.shape[1], held.shape[0])
    return held.copy() if held.shape[2:] == (3,) else pixels_of(Image.fromarray(held))


def _with_square_pixels(image: Image.Image) -> Image.Image:
    """A fax has half as many dots down as across."""
    across, down = map(float, image.info.get("dpi", (0, 0)))
    if image.format != "TIFF" or not down > 0 or not 1.2 < across / down < 5:
        return image
    size = image.width, round(image.height * across / down)
    check_size(*size)
    return image.resize(size)


def _flattened(image: Image.Image) -> Image.Image:
    """On white, black or grey: whichever the visible pixels resemble least."""
    shades = np.array(image.convert("L").histogram(image.getchannel("A")))
    backdrop = min((255, 0, 128), key=lambda shade: shades[max(shade - 50, 0) : shade + 50].sum())
    flat = Image.new("RGB", image.size, (backdrop,) * 3)
    flat.paste(image, mask=image)
    return flat
