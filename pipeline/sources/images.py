"""Image files and their pages, opened as forgivingly as a viewer opens them."""

import io
import re
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast

from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif import register_heif_opener

from streamocr.pipeline.sources import tiff
from streamocr.pipeline.sources.pixels import orientation_of, pixels_of, too_large
from streamocr.stages.errors import InputError, host_fault
from streamocr.stages.shapes.tensors import Array

register_heif_opener()

# Pillow's other formats are obscure, or run outside programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM", "JPEG2000")
MOST_PAGES = 20_000
MOST_DPI = 9600
JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"

_SIGNATURE = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<GIF>GIF8)"
    rb"|(?P<WebP>RIFF....WEBP)|(?P<HEIC>....ftyp(heic|heix|mif1))|(?P<AVIF>....ftypavif)",
    re.DOTALL,
)
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
_THUMBNAIL = 1  # a bit of a TIFF's NewSubfileType


class Jpeg(NamedTuple):
    data: bytes
    size: tuple[int, int]
    channels: int
    orientation: int
    profile: bytes | None


class Document:
    """Raises `UnidentifiedImageError` for a file that is no image."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._image = _open(file)
        sizes = _page_sizes(self._image)
        self._frames, self.pages, self.pixels = list(sizes), len(sizes), max(sizes.values())
        self._shortcut = None
        if isinstance(self._image, TiffImageFile) and self.pages > tiff.MANY_PAGES:
            self._shortcut = tiff.Shortcut(file, self._image)

    @property
    def is_video(self) -> bool:
        image = self._image
        if image.format == "JPEG" and not {"exif", "xmp"} & image.info.keys():
            self._file.seek(0)  # raw MJPEG is one JPEG after another, which all begin alike
            start = self._file.read(4_000_000)
            return start.count(JPEG_END + start[:12]) >= 2
        return image.format in ("GIF", "PNG") and getattr(image, "is_animated", False)

    def render(self, index: int) -> Array:
        try:
            self._image.seek(self._frames[index])
        except Image.DecompressionBombError:
            raise too_large("the picture") from None
        if self._shortcut:
            self._image.fp = cast(BinaryIO, self._shortcut)
        try:
            return pixels_of(self._image)
        except OSError:
            if self._image.format == "JPEG" and (pixels := self._with_its_end()) is not None:
                return pixels
            raise

    @property
    def dpi(self) -> float:
        """What the file says of the page last rendered, or 0."""
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            dpi = float(max(self._image.info["dpi"]))
            return dpi if 0 < dpi <= MOST_DPI else 0
        return 0

    def as_jpeg(self) -> Jpeg | None:
        image = self._image
        if image.format not in ("JPEG", "MPO") or image.mode not in ("L", "RGB"):
            return None
        self._file.seek(0)
        turn, profile = orientation_of(image), image.info.get("icc_profile")
        return Jpeg(self._file.read(), image.size, len(image.mode), turn, profile)

    def close(self) -> None:
        self._image.close()

    def _with_its_end(self) -> Array | None:
        """Some cameras leave out the last two bytes. If more is missing, a corner stays grey."""
        self._file.seek(0)
        pixels = pixels_of(_open(io.BytesIO(self._file.read() + JPEG_END)))
        corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
        return None if (corners == 128).all(axis=1).any() else pixels


def _open(file: BinaryIO) -> ImageFile:
    file.seek(0)
    signature = _SIGNATURE.match(file.read(12))
    kind = signature and signature.lastgroup
    try:
        try:
            return Image.open(file, formats=FORMATS)
        except (OSError, ValueError) as error:
            if kind != "PNG" or host_fault(error):
                raise
            return Image.open(_without_notes(file), formats=FORMATS)
    except Image.DecompressionBombError:
        raise too_large("the picture") from None
    except (OSError, ValueError) as error:
        if not kind:
            raise
        raise InputError(f"the {kind} file is damaged, or of a rare kind") from error


def _without_notes(png: BinaryIO) -> BinaryIO:
    """Pillow refuses a picture over one overlong or miswritten comment or colour profile."""
    png.seek(0)
    data, at = png.read(), 8
    kept = [data[:at]]
    while at < len(data) and data[at + 4 : at + 8] not in (b"IDAT", bytes(4)):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if data[at + 4 : at + 8] not in _PNG_NOTES:
            kept.append(data[at:end])
        at = end
    return io.BytesIO(b"".join([*kept, data[at:]]))


def _page_sizes(image: Image.Image) -> dict[int, int]:
    """Pixels by frame number. Where the file breaks off, one more frame stands for the error."""
    frames, width = {image.tell(): image.width * image.height}, image.width
    paged = image.format in ("TIFF", "WEBP", "AVIF")  # elsewhere, extra frames are previews
    for frame in range(1, 2 * MOST_PAGES if paged else 0):
        try:
            image.seek(frame)
            kind = getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0)
            if not (kind & _THUMBNAIL and image.width < width):
                frames[frame], width = image.width * image.height, image.width
        except EOFError:
            break
        except Exception as error:
            if host_fault(error):
                raise
            return frames | {frame: 0}
        if len(frames) > MOST_PAGES:
            break
    return frames
