"""An image file's pictures as PDF pages, with invisible text over them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BytesIO
from typing import BinaryIO

import numpy as np
from pikepdf import Dictionary, Name, Pdf, Stream
from PIL import Image

from streamocr.pipeline.records import Frame
from streamocr.pipeline.sinks.pdf.text_layer import TextLayer, check_size
from streamocr.pipeline.sources import images
from streamocr.pipeline.sources.inputs import Source
from streamocr.stages.shapes.tensors import Array

USUAL_DPI = 200
LEAST_DPI = 100  # cameras and screenshots say 72 or 96, and mean nothing by it
LARGEST_SIDE = 14_400  # points; viewers show no more
# For each EXIF orientation, the matrix that turns the unit square upright.
UPRIGHT = {
    1: "1 0 0 1 0 0", 2: "-1 0 0 1 1 0", 3: "-1 0 0 -1 1 1", 4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1", 6: "0 -1 1 0 0 1", 7: "0 1 1 0 0 0", 8: "0 1 -1 0 1 0",
}  # fmt: skip


class ImagePages:
    """A JPEG goes in as it is. Any other picture loses nothing of what was displayed."""

    def __init__(self, source: Source, stack: ExitStack) -> None:
        file = stack.enter_context(source.open())
        self._images = stack.enter_context(closing(images.Document(file)))
        self._pdf = stack.enter_context(Pdf.new())
        self._layer = TextLayer(self._pdf)

    def add(self, frame: Frame) -> None:
        picture, upright = self._picture(frame)
        dpi = self._images.dpi if self._images.dpi >= LEAST_DPI else USUAL_DPI
        scale = min(72 / dpi, LARGEST_SIDE / max(frame.width, frame.height))
        width, height = frame.width * scale, frame.height * scale
        page = self._pdf.add_blank_page()
        page.MediaBox = [0, 0, width, height]
        page.add_resource(picture, Name.XObject, Name.Picture)
        drawing = f"q {width:.6f} 0 0 {height:.6f} 0 0 cm {upright} cm /Picture Do Q"
        page.Contents = self._pdf.make_stream(drawing.encode())
        self._layer.add(page, frame.lines, np.array([(scale, 0), (0, -scale), (0, height)]))

    def finish(self) -> Pdf:
        self._layer.finish()
        return self._pdf

    def _picture(self, frame: Frame) -> tuple[Stream, str]:
        if not (jpeg := self._images.as_jpeg()):
            pixels = self._images.render(frame.index)
            check_size(frame, pixels.shape[1], pixels.shape[0])
            return _lossless(self._pdf, pixels), UPRIGHT[1]
        check_size(frame, *jpeg.size[:: -1 if jpeg.orientation > 4 else 1])
        stream = _image(self._pdf, jpeg.data, jpeg.size, jpeg.channels, Name.DCTDecode)
        if jpeg.profile:
            profile = self._pdf.make_stream(jpeg.profile, N=jpeg.channels)
            stream.ColorSpace = [Name.ICCBased, profile]
        return stream, UPRIGHT[jpeg.orientation]


def _lossless(document: Pdf, pixels: Array) -> Stream:
    """In as few bits as hold it, with PNG's compression."""
    image = Image.fromarray(pixels)
    if all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2)):
        image = image.getchannel(0)
        if not any(image.histogram()[1:-1]):
            image = image.convert("1")
    image.save(png := BytesIO(), "PNG", compress_level=3)
    channels, bits = len(image.getbands()), 1 if image.mode == "1" else 8
    stream = _image(document, b"".join(_pixel_data(png)), image.size, channels, Name.FlateDecode)
    stream.BitsPerComponent = bits
    stream.DecodeParms = Dictionary(
        Predictor=15, Colors=channels, BitsPerComponent=bits, Columns=image.width
    )
    return stream


def _pixel_data(png: BinaryIO) -> Iterator[bytes]:
    png.seek(8)
    while head := png.read(8):
        data = png.read(int.from_bytes(head[:4]) + 4)
        if head[4:] == b"IDAT":
            yield data[:-4]


def _image(document: Pdf, data: bytes, size: tuple[int, int], channels: int, code: Name) -> Stream:
    colours = Name.DeviceGray if channels == 1 else Name.DeviceRGB
    return document.make_stream(
        data, Type=Name.XObject, Subtype=Name.Image, Width=size[0], Height=size[1],
        ColorSpace=colours, BitsPerComponent=8, Filter=code,
    )  # fmt: skip
