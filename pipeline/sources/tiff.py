"""Long TIFFs in linear time.

Pillow opens libtiff anew for each compressed page, and libtiff walks the list of all pages to find
any but the first. So it is shown the file with a header that names the wanted page as the first.
"""

import io
import mmap
import struct
from typing import BinaryIO

from PIL.TiffImagePlugin import TiffImageFile

MANY_PAGES = 50  # with fewer, the walk costs nothing


class Shortcut:
    """Stands in for the file. Pillow hands libtiff whatever `getvalue` gives."""

    def __init__(self, file: BinaryIO, image: TiffImageFile) -> None:
        self.read, self.seek, self.tell, self.close = file.read, file.seek, file.tell, file.close
        self._file, self._image = file, image
        self._copy = bytearray(file.getvalue()) if isinstance(file, io.BytesIO) else None

    def fileno(self) -> int:
        raise io.UnsupportedOperation  # or libtiff would read the real header

    def getvalue(self) -> bytearray | mmap.mmap:
        data = self._copy or mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        order = "<" if data[:2] == b"II" else ">"
        kind, place = ("Q", 8) if b"+" in data[2:4] else ("I", 4)  # BigTIFF, or the usual
        struct.pack_into(order + kind, data, place, self._image.tag_v2.offset)
        return data
