"""Admission, order, stopping and resuming, with a reader that runs no model."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from streamocr import Checkpoint, DeviceLostError, Error, Frame, SetupError
from streamocr.pipeline.engine.threads import Threads
from streamocr.pipeline.read.cursor import Cursor, steps
from streamocr.pipeline.read.stream import open_stream
from streamocr.pipeline.sources.inputs import Source
from support import SAMPLES, encoded, page

PICTURE, TRAIN = encoded(page(size=(8, 8))), SAMPLES / "train.mp4"


class Scripted:
    """Gives a frame for each source, once `before(admitted)` has returned."""

    in_flight = 4

    def __init__(self, threads, before):
        self.threads, self._before = threads, before

    async def parts(self, admitted):
        assert admitted.contents
        yield partial(self._read, admitted)

    async def _read(self, admitted, emit):
        await self._before(admitted)
        await emit(frame(admitted.source.name, int(any(admitted.cursor))))


def frame(name, index=0):
    return Frame(name, index, None, 8, 8, ())


@asynccontextmanager
async def streaming(inputs, before=lambda _: asyncio.sleep(0), **options):
    async with (
        Threads(2, "test") as threads,
        open_stream(Scripted(threads, before), inputs, **options) as stream,
    ):
        yield stream


async def test_records_come_in_input_order_however_they_finish():
    done = [asyncio.Event() for _ in range(5)]
    done[4].set()

    async def after_the_next(admitted):
        await done[int(admitted.source.name) + 1].wait()
        done[int(admitted.source.name)].set()

    sources = [Source(str(n), PICTURE) for n in range(4)]
    async with streaming(sources, after_the_next) as stream:
        found = [pair async for pair in stream.with_sources()]
    assert found == [(source, frame(source.name)) for source in sources]


async def test_a_fatal_failure_leaves_no_hole_in_what_is_delivered():
    last_is_read = asyncio.Event()

    async def losing(admitted):
        if admitted.source.name == "c":
            last_is_read.set()
        await last_is_read.wait()
        if admitted.source.name == "b":
            raise DeviceLostError("the card fell out")

    async with streaming([Source(name, PICTURE) for name in "abc"], losing) as stream:
        assert await anext(stream) == frame("a")
        with pytest.raises(DeviceLostError):
            await anext(stream)


async def test_finish_ends_a_stream_of_cameras_wherever_it_lands():
    urls, turns, admitted = [f"rtsp://127.0.0.1:1/{n}" for n in range(3)], 0, []

    async def until_stopped(camera):
        admitted.append(camera)
        await camera.stop.wait()

    while len(admitted) < len(urls):
        admitted.clear()
        async with streaming(urls, until_stopped) as stream:
            for _ in range(turns := turns + 1):
                await asyncio.sleep(0)
            stream.finish()
            assert len([record async for record in stream]) == len(admitted)


@pytest.mark.parametrize("content", [b"no longer a video", None])
async def test_resuming_a_video_that_cannot_be_opened_gives_its_error(tmp_path, content):
    path = tmp_path / "film.mp4"
    if content:
        path.write_bytes(content)
    resume = Cursor(Checkpoint(str(path), 2, (), (), 1))
    inputs = [Source("before", PICTURE), path, Source("after", PICTURE)]
    async with streaming(inputs, resume=resume) as stream:
        error, after = [record async for record in stream]
    assert (error.source, error.code) == (str(path), "unsupported" if content else "not_found")
    assert after == frame("after")


async def test_a_checkpoint_finds_its_video_among_namesakes():
    inputs = [b"junk", TRAIN.read_bytes(), PICTURE, TRAIN.read_bytes(), PICTURE]
    async with streaming(inputs, resume=Cursor(Checkpoint("<bytes>", 2, (), (), 1, 1))) as stream:
        assert [record.index async for record in stream] == [1, 0]
    async with streaming(inputs, resume=Cursor(Checkpoint("other", 2, (), (), 1))) as stream:
        with pytest.raises(SetupError, match="not of these inputs"):
            await anext(stream)


async def test_steps_end_where_reading_can_go_on():
    checkpoint, error = Checkpoint("a", 1, (), (), 0), Error("a", "unreadable", "page 2")

    async def cut(*records):
        async def given():
            for record in records:
                yield record

        return [step async for step in steps(given())]

    assert await cut(frame("a", 0), error, frame("a", 4)) == [
        ([frame("a", 0)], Cursor(page=1)),
        ([error, frame("a", 4)], None),
    ]
    assert await cut(checkpoint, error) == [([checkpoint], Cursor(checkpoint)), ([error], None)]
