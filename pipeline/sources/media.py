"""What a source holds, known by its content and never by its suffix."""

import itertools
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from pipeline.settings.sources import page_ranges
from pipeline.sources import images
from pipeline.sources.inputs import Source
from stages.errors import InputError, as_input_error
from stages.shapes.tensors import Array

# The PDF and video modules are imported on first use: their libraries are slow to load.


class Contents(NamedTuple):
    kind: Literal["image", "pdf", "video"]
    pages: int = 1

    def chosen(self, pages: str | None) -> list[int]:
        """The indices that `pages` selects, each once and in the file's order."""
        ranges = page_ranges(pages if pages and (self.kind == "pdf" or self.pages > 1) else "1-")
        indices = {
            i for first, last in ranges for i in range(first - 1, int(min(last, self.pages)))
        }
        if not indices:
            raise InputError(f"pages {pages} lie beyond the last, which is {self.pages}", "outside")
        return sorted(indices)


def survey(source: Source) -> Contents:
    with as_input_error():
        if isinstance(source.content, InputError):
            raise source.content
        if not isinstance(source.content, Path | bytes):
            return Contents("image")
        if isinstance(source.content, Path) and not stat.S_ISREG(source.content.stat().st_mode):
            raise InputError("not a regular file", "unsupported")
        return _survey_file(source)


def _survey_file(source: Source) -> Contents:
    with source.open() as file:
        head = file.read(1024)
        if not head:
            raise InputError("the file is empty", "unsupported")
        with suppress(UnidentifiedImageError), images.open_image(file) as image:
            if image.format in ("GIF", "PNG") and getattr(image, "is_animated", False):
                return Contents("video")
            paged = image.format in ("TIFF", "WEBP", "AVIF")  # elsewhere, extra frames are previews
            return Contents("image", _count_pages(image) if paged else 1)
        if b"%PDF-" in head:
            from pipeline.sources import pdf

            return Contents("pdf", pdf.count_pages(file))
    from pipeline.sources.video import open_video

    with open_video(source):
        return Contents("video")


def _count_pages(image: Image.Image) -> int:
    """Where the file breaks off, that page is counted too, and gives the error."""
    for index in itertools.count(1):
        try:
            image.seek(index)
        except EOFError:
            return index
        except Exception:
            break
    return index + 1


def load_page(source: Source, contents: Contents, index: int) -> Array:
    """Opens the file afresh, so that pages load in any order and on any thread."""
    with as_input_error():
        if isinstance(source.content, np.ndarray):
            return source.content
        with source.open() as file:
            if contents.kind == "pdf":
                from pipeline.sources import pdf

                return pdf.render(file, index)
            with images.open_image(file) as image:
                if index:
                    image.seek(index)
                return images.pixels_of(image)
