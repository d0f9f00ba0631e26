"""OCR as a step of a Ray Data pipeline."""

from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike
from typing import Any

import anyio
import numpy as np
from anyio.from_thread import start_blocking_portal

from streamocr.pipeline.api import Pipeline
from streamocr.pipeline.engine.concurrency import gather
from streamocr.pipeline.records import Error, Frame, Record, Span, to_json
from streamocr.stages.errors import SetupError
from streamocr.stages.shapes.tensors import Array

COLUMNS = ("image", "bytes", "path")  # as `read_images` and `read_binary_files` name them


class ReadBatch:
    """For `Dataset.map_batches`, which keeps one instance, and so one pipeline, in each actor.

    `column` holds RGB arrays, files' bytes or paths, and is dropped unless it holds paths. Each row
    gains `text`, `records` (JSON Lines) and `error` (None if all went well). The other arguments
    are those of `Pipeline`.
    """

    def __init__(
        self,
        config: str | PathLike[str] | None = None,
        *,
        column: str | None = None,
        **settings: Any,
    ) -> None:
        self._columns = (column,) if column else COLUMNS
        self._ocr = Pipeline(config, **settings)
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(self._ocr))
            self._lifetime = stack.pop_all()

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Any]:
        column = next((name for name in self._columns if name in batch), None)
        if column is None:
            raise SetupError(f"the batch has no column {' or '.join(self._columns)}; give `column`")
        items = list(batch[column])
        names = list(map(str, batch["path"])) if "path" in batch else [None] * len(items)
        rows = self._portal.call(self._read_all, list(zip(items, names, strict=True)))
        holds_paths = all(isinstance(item, str) for item in items)
        kept = {name: values for name, values in batch.items() if name != column or holds_paths}
        added = {"text": _text, "records": _json_lines, "error": _error}
        return kept | {name: np.array([*map(of, rows)], object) for name, of in added.items()}

    def close(self) -> None:
        """Ray ends an actor without it. Elsewhere, call it when done."""
        self._lifetime.close()

    async def _read_all(self, rows: list[tuple[Any, str | None]]) -> list[list[Record]]:
        turns = anyio.Semaphore(self._ocr.reader.in_flight)

        async def read(row: tuple[Any, str | None]) -> list[Record]:
            item, name = row
            async with turns, self._ocr.stream(b"" if item is None else item, name=name) as records:
                return [record async for record in records]

        return await gather(read, rows)


def _text(records: list[Record]) -> str:
    return "\n".join(record.text for record in records if isinstance(record, Frame | Span))


def _json_lines(records: list[Record]) -> str:
    return "".join(to_json(record) + "\n" for record in records)


def _error(records: list[Record]) -> str | None:
    return next((record.message for record in records if isinstance(record, Error)), None)
