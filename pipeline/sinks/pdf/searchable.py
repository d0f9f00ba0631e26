"""A searchable PDF of any number of sources, which is written once all of them are in."""

import secrets
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

from pikepdf import Pdf, StreamDecodeLevel

from streamocr.pipeline.records import Frame, Record, Span
from streamocr.pipeline.sinks.checks import trying_to_write
from streamocr.pipeline.sinks.formats import PDF, misfit
from streamocr.pipeline.sinks.pdf.image_pages import ImagePages
from streamocr.pipeline.sinks.pdf.original_pages import PdfPages
from streamocr.pipeline.sources.inputs import Source
from streamocr.pipeline.sources.media import survey
from streamocr.stages.errors import InputError, as_input_error


class SearchablePdf:
    """The first source's document is kept open, and the pages of later ones are copied into it."""

    def __init__(self) -> None:
        self._whole: Pdf | None = None
        self._pages: ImagePages | PdfPages | None = None
        self._seen = WeakSet[Source]()
        self._for_whole, self._for_source = ExitStack(), ExitStack()

    def write(self, source: Source, record: Record) -> None:
        """Raises `InputError` if the original cannot be used, and then passes over that source."""
        if not isinstance(record, Frame | Span):
            return
        is_new = source not in self._seen
        self._seen.add(source)
        if isinstance(record, Span) or record.time is not None:
            if is_new:
                raise InputError(str(misfit(PDF, is_video=True)), "unsupported")
            return
        if is_new:
            self._end_source()
        try:
            with as_input_error():
                if is_new:
                    kind = PdfPages if survey(source).kind == "pdf" else ImagePages
                    self._pages = kind(source, self._for_source)
                if self._pages:
                    self._pages.add(record)
        except InputError:
            self._pages = None
            raise

    def save(self, file: BinaryIO) -> bool:
        """False if there is no page."""
        self._end_source()
        if self._whole is not None:
            self._whole.save(file, stream_decode_level=StreamDecodeLevel.none)
        return self._whole is not None

    def close(self) -> None:
        with self._for_whole:
            self._for_source.close()

    def _end_source(self) -> None:
        pages, self._pages = self._pages, None
        with self._for_source:
            if pages and self._whole is not None:
                self._whole.add_pages_from(pages.finish())
            elif pages:
                self._whole, self._for_whole = pages.finish(), self._for_source.pop_all()


class PdfFile:
    """It takes its name only once it is whole."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._document = SearchablePdf()
        self._path, self._overwrite = path, overwrite

    def write(self, source: Source, record: Record) -> None:
        self._document.write(source, record)

    def close(self) -> None:
        target = self._path.resolve()
        draft = target.with_name(f".streamocr-{secrets.token_hex(8)}.part")
        with ExitStack() as stack, trying_to_write(self._path):
            stack.callback(draft.unlink, missing_ok=True)
            with closing(self._document), draft.open("xb") as file:
                has_pages = self._document.save(file)
            if has_pages:
                target.touch(exist_ok=self._overwrite)
                draft.replace(target)
