"""Where the reading of a source can go on, after a crash or on another machine."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence
from typing import NamedTuple

from streamocr.pipeline.records import Checkpoint, Frame, Record


class Cursor(NamedTuple):
    checkpoint: Checkpoint | None = None
    page: int = 0
    """The index of the first page that is still to be read."""


START = Cursor()


class Step(NamedTuple):
    """Records, and the cursor that would give only those that follow them. The last has none."""

    records: Sequence[Record]
    cursor: Cursor | None = None


async def steps(records: AsyncIterable[Record]) -> AsyncIterator[Step]:
    """One source's records, cut after each page and each checkpoint."""
    held: list[Record] = []
    async for record in records:
        # Only now is it sure that a page was not the last, so a lone picture is one step.
        if held and isinstance(page := held[-1], Frame) and page.time is None:
            yield Step(held, Cursor(page=page.index + 1))
            held = []
        held.append(record)
        if isinstance(record, Checkpoint):
            yield Step(held, Cursor(record))
            held = []
    yield Step(held)
