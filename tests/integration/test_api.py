"""The Python API, on the real models."""

import asyncio
import itertools
import locale
import logging
import operator
import signal
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import streamocr
from gated import Gates, Watched, until
from streamocr import ConfigError, DeviceLostError, InputError, Pipeline, SetupError
from streamocr.pipeline.engine.plan import device_for
from support import SAMPLES, encoded, page, records, texts, write

RECEIPT, TRAIN = SAMPLES / "receipt.png", SAMPLES / "train.mp4"


def watched(gates):
    return Watched(device_for(Pipeline().settings), gates)


def test_the_public_names():
    assert " ".join(streamocr.__all__) == (
        "Block "
        "Checkpoint ConfigError DeviceError DeviceLostError Error Frame Gap InputError Line "
        "ModelError Open Pipeline Progress Record RecordStream SetupError Span Stats "
        "StreamOCRError Word from_json to_json"
    )


async def test_every_kind_of_picture_reads_the_same(tmp_path):
    image = page("Total 9.50")
    image.save(path := tmp_path / "a.png")
    async with Pipeline() as ocr:
        frames = [
            await ocr.read(x) for x in (path, str(path), encoded(image), image, np.array(image))
        ]
    assert {frame.lines for frame in frames} == {frames[0].lines}
    (line,) = frames[0].lines
    assert (line.text, frames[0].width, frames[0].height) == ("Total 9.50", 560, 200)
    assert np.allclose(line.box, [(28, 30), (158, 30), (158, 64), (28, 64)], atol=8)
    assert streamocr.from_json(streamocr.to_json(frames[0])) == frames[0]


async def test_fifty_concurrent_reads_give_the_text_of_fifty_serial_ones():
    pages = [page(f"Invoice {n * 7919}", "due " * (n % 5 + 1), size=(560, 128)) for n in range(50)]
    async with Pipeline() as ocr:
        serial = [await ocr.read(image) for image in pages]
        assert await asyncio.gather(*map(ocr.read, pages)) == serial
    assert [texts(frame)[0] for frame in serial] == [f"Invoice {n * 7919}" for n in range(50)]


async def test_a_stream_keeps_order_and_a_bad_input_costs_no_other(tmp_path):
    async def inputs():
        for item in (RECEIPT, b"junk", page("second"), tmp_path / "missing.png", page()):
            yield item

    found = await records(inputs())
    assert [getattr(record, "code", "") for record in found] == [
        "",
        "unsupported",
        "",
        "not_found",
        "",
    ]
    assert (texts(found[0])[0], texts(found[2]), texts(found[4])) == (
        "Harbour Cafe",
        ["second"],
        [],
    )


async def test_a_buffer_that_the_caller_reuses_is_read_as_it_was():
    def reusing():
        buffer = np.array(page())
        for word in ("first", "second", "third"):
            buffer[...] = page(word)
            yield buffer

    assert [frame.text for frame in await records(reusing())] == ["first", "second", "third"]


async def test_an_unread_stream_holds_back_only_its_own_source():
    pulled = []

    async def endless():
        for number in itertools.count():
            pulled.append(number)
            yield page("again", size=(560, 96))

    async with Pipeline(in_flight=3) as ocr, ocr.stream(endless()) as stream:
        await until(lambda: len(pulled) == 4)
        for _ in range(4):
            assert (await ocr.read(page("other"))).text == "other"
        assert len(pulled) == 4  # three in flight, and one waiting for a place
        async for _ in stream:
            assert (await ocr.read(page("inside"))).text == "inside"
            break


@pytest.mark.parametrize("inputs", [[RECEIPT] * 50, TRAIN])
@pytest.mark.parametrize("role", ["detector", "recognizer"])
async def test_leaving_a_stream_does_not_wait_for_the_device(inputs, role):
    gates = Gates(role)
    async with Pipeline(device=watched(gates)) as ocr:
        async with ocr.stream(inputs):
            await gates.reached(role)
        gates.open()
        assert (await ocr.read(page("after"))).text == "after"
        await until(
            lambda: ocr.stats().detector.slots_in_use + ocr.stats().recognizer.slots_in_use == 0
        )


async def test_leaving_does_not_wait_for_an_iterator_that_blocks():
    gates = Gates("iterator")

    def blocking():
        yield page("one")
        gates.go_through("iterator")

    async with Pipeline() as ocr, ocr.stream(blocking()) as stream:
        assert (await anext(stream)).text == "one"
    gates.open()
    await until(lambda: not any("inputs" in thread.name for thread in threading.enumerate()))


async def test_the_callers_own_exceptions_come_out_bare():
    def failing():
        yield page("kept")
        raise KeyError("iterable")

    async def raise_in_body():
        async with Pipeline() as ocr, ocr.stream(TRAIN) as stream:
            await anext(stream)
            raise KeyError("body")

    with pytest.raises(KeyError, match="body"):
        await raise_in_body()
    async with Pipeline() as ocr, ocr.stream(failing()) as stream:
        assert (await anext(stream)).text == "kept"
        with pytest.raises(KeyError, match="iterable"):
            await anext(stream)


@pytest.mark.parametrize("inputs", [[RECEIPT] * 9, TRAIN])
async def test_a_lost_device_stops_streams_and_reads(inputs):
    device = watched(Gates())
    device.lost = True
    async with Pipeline(device=device) as ocr:
        async with ocr.stream(inputs) as stream:
            with pytest.raises(DeviceLostError, match="fell out"):
                await anext(stream)
        with pytest.raises(DeviceLostError):
            await ocr.read(RECEIPT)


async def test_finish_delivers_what_is_in_flight():
    gates = Gates("detector")
    async with (
        Pipeline(device=watched(gates), in_flight=2) as ocr,
        ocr.stream([RECEIPT] * 50) as stream,
    ):
        await until(lambda: ocr.stats().detector.stages["execute"].items == 2)
        stream.finish()
        gates.open()
        assert [record.type async for record in stream] == ["frame", "frame"]


async def test_misuse_is_named():
    ocr = Pipeline()
    with pytest.raises(SetupError, match="not open"):
        await ocr.read(RECEIPT)
    async with ocr:
        with pytest.raises(InputError, match="use stream"):
            await ocr.read(TRAIN)
        with pytest.raises(InputError, match="uint8"):
            await ocr.read(np.zeros((9, 9, 3)))
        with pytest.raises(ConfigError, match="four numbers"):
            await ocr.read(RECEIPT, roi=(1, 2, 3))
        with pytest.raises(InputError, match="outside"):
            await ocr.read(RECEIPT, roi=(900, 900, 50, 50))


@pytest.mark.parametrize(
    "roi", [(0, 0, 1, 0.25), "0,0,520,85", [(0, 0, 400, 85), (200, 0, 320, 85)]]
)
async def test_a_region_in_pixels_or_fractions(roi):
    (frame,) = await records(RECEIPT, roi=roi)
    assert texts(frame) == ["Harbour Cafe"]


async def test_the_documents_preset_applies_to_one_source():
    sheet = Image.new("RGB", (1500, 1900), "white")
    for row in range(12):
        write(sheet, (40 + 70 * row, 40 + 150 * row), f"Clause {row} binds every party", 22)

    async def work(ocr, **options):
        async with ocr, ocr.stream(sheet, **options) as stream:
            found = [record async for record in stream]
            return found, [scope.gears for scope in ocr.stats().scopes.values()]

    own = await work(Pipeline(), preset="documents")
    (whole,), gears = await work(Pipeline("documents"))
    assert (own[0][0].text, own[1]) == (whole.text, gears)
    assert all(map(operator.ne, gears, (await work(Pipeline()))[1]))


async def test_gears_can_be_few_and_batched():
    gears = {"detector": {"gears": {"heights": 256, "widths": 256}}}
    gears["recognizer"] = {"gears": {"widths": 320, "batches": 4}}
    (tiled,), (usual,) = await records(RECEIPT, gears), await records(RECEIPT)
    assert texts(tiled) == texts(usual)


@pytest.mark.parametrize("loop", ["asyncio"] + ["uvloop"] * (sys.platform != "win32"))
def test_the_host_is_left_as_it_was(loop):
    def state():
        handlers = [logging.getLogger(name).handlers[:] for name in ("", "streamocr")]
        signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, signals, locale.setlocale(locale.LC_ALL), asyncio.all_tasks()

    async def use():
        before = state()
        assert len(await records([RECEIPT, TRAIN])) == 5
        assert state() == before

    __import__(loop).run(use())
