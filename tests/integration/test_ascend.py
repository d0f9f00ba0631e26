"""What is particular to the Ascend back end, on the emulator: files, faults and several cards."""

import asyncio
import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from networks import LONG_NAME, network, operator, scope
from streamocr import DeviceError, DeviceLostError, ModelError, Pipeline, SetupError, StreamOCRError
from streamocr.pipeline.cluster.transfer import WorkerSetup
from streamocr.pipeline.cluster.worker import Worker
from streamocr.pipeline.read.cursor import START
from streamocr.pipeline.sources.inputs import single
from support import SAMPLES, page, records, streamocr, texts

RECEIPT = SAMPLES / "receipt.png"


@pytest.fixture
def rows(emulator, tmp_path_factory):
    """Makes a pipeline that negates 1, 2 or 4 rows of two."""
    model = network(tmp_path_factory.mktemp("rows"), "rows")
    return lambda device="ascend", dims="1;2;4", **settings: Pipeline(
        device=device, **scope(model, "x:-1,2", dims), **settings
    )


async def negates(pipeline, count):
    tensors = [np.full((2 ** (n % 3), 2), n + 1, np.float32) for n in range(count)]
    for tensor, result in zip(
        tensors, await asyncio.gather(*map(pipeline.infer, tensors)), strict=True
    ):
        assert_array_equal(result["y"], -tensor)


def atc(model, *flags):
    fixed = f"--model={model}", "--framework=5", f"--output={model.with_suffix('')}"
    subprocess.run(["atc", *fixed, "--soc_version=Ascend310P3", *flags], check=True)
    return next(model.parent.glob("*.om"))


def without_atc(monkeypatch):
    path = shutil.which("atc")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    return path


def test_without_cann_the_command_says_what_is_missing():
    done = streamocr("run", RECEIPT, "--device", "ascend")
    assert (done.returncode, done.stdout) == (2, "")
    assert "CANN" in done.stderr


def test_auto_finds_the_card_and_doctor_checks_it_against_the_cpu(emulator, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_CANN_REPORT", str(report := tmp_path / "report.json"))
    done = streamocr("doctor", "--device", "auto", RECEIPT)
    assert done.returncode == 0, done
    assert "ascend:0, Ascend310P3" in done.stdout
    assert "100.0% of 13 words are the same" in done.stdout
    seen = json.loads(report.read_bytes())
    assert (seen["violations"], seen["leaks"]) == ([], [])


async def test_a_card_that_is_not_there_is_refused(rows):
    with pytest.raises(SetupError, match="no ascend:1; CANN finds 1"):
        await rows("ascend:0,1").__aenter__()


async def test_the_printed_commands_do_the_work_of_a_missing_atc(rows, monkeypatch, tmp_path):
    without_atc(monkeypatch)
    with pytest.raises(ModelError, match="`atc` is not on the PATH") as refusal:
        await rows(cache_dir=tmp_path).__aenter__()
    command = shlex.split(str(refusal.value).splitlines()[-1])
    assert {"--input_shape=x:-1,2", "--dynamic_dims=1;2;4"} < set(command)
    await asyncio.to_thread(subprocess.run, command, check=True)
    async with rows(cache_dir=tmp_path) as pipeline:
        await negates(pipeline, 3)


async def test_conversions_are_kept_for_each_chip(rows, emulator, monkeypatch):
    async with rows():
        without_atc(monkeypatch)
    async with rows() as pipeline:
        await negates(pipeline, 1)
    emulator.configure(soc="Ascend910B4")
    with pytest.raises(ModelError, match="--soc_version=Ascend910B4"):
        await rows().__aenter__()


async def test_atcs_complaint_reaches_the_user(rows, emulator):
    emulator.configure(soc="Ascend310B1")  # it has no shape ranges
    with pytest.raises(ModelError, match=r"(?s)conversion failed:\natc .*\n.+"):
        await rows(dims=None).__aenter__()


async def test_ocr_is_converted_without_a_card_and_loaded_ready(emulator, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_CANN_DEVICES", "0")
    options = "--device", "ascend", "--set", "ascend.chip=Ascend310P3", "--to", tmp_path
    done = await asyncio.to_thread(streamocr, "prepare", *options)
    assert (done.returncode, "no Ascend card" in done.stdout) == (0, True), done
    monkeypatch.delenv("FAKE_CANN_DEVICES")
    without_atc(monkeypatch)
    unused_gears = {"gears": {"heights": 64, "widths": 64}}  # those in the file win
    async with Pipeline(device="ascend", models=tmp_path, detector=unused_gears) as ocr:
        assert texts(await ocr.read(page("Gate 7"))) == ["Gate 7"]
        assert list(ocr.stats().detector.gears) == ["1x736x832"]
    with pytest.raises(ModelError, match="only with --device ascend"):
        await Pipeline(models=tmp_path).__aenter__()

    # A Ray worker is sent the files, and a lane loads its own again after a fault.
    worker = Worker()
    await worker.open(WorkerSetup.of(Pipeline(device="ascend", models=tmp_path).settings))
    emulator.inject("execute:1:507011")
    (step,) = [it async for it in worker.read(single(page("Gate 7")), [], START, False)]
    await worker.close()
    assert (texts(step.records[0]), emulator.statistics()["faults"]) == (["Gate 7"], 1)


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        (["--input_shape=x:2,3,4,6"], (2, 3, 4, 6)),
        (["--input_shape=x:-1,3,4,6", "--dynamic_batch_size=4,1,2"], (2, 3, 4, 6)),
        (
            ["--input_shape=x:1,3,-1,-1", "--input_format=NCHW", "--dynamic_image_size=8,8;4,6"],
            (1, 3, 4, 6),
        ),
        (["--input_shape=x:1~4,3,4,-1"], (3, 3, 4, 7)),
    ],
)
async def test_a_ready_file_of_each_kind_gives_its_own_gears(emulator, tmp_path, flags, shape):
    ready = await asyncio.to_thread(atc, network(tmp_path, "negate"), *flags)
    tensor = np.random.default_rng(0).integers(9, size=shape).astype(np.float32)
    async with Pipeline(device="ascend", **scope(ready)) as pipeline:
        assert_array_equal((await pipeline.infer(tensor))["y"], -tensor, strict=True)


async def test_a_ready_file_gives_its_long_names_whole(emulator, tmp_path):
    flags = f"--input_shape=in_{LONG_NAME}:-1,2", "--input_format=ND", "--dynamic_dims=1;5"
    ready = await asyncio.to_thread(atc, network(tmp_path, "long_names"), *flags)
    async with Pipeline(device="ascend", **scope(ready)) as pipeline:
        result = await pipeline.infer({f"in_{LONG_NAME}": [[1.0, 2]]})
    assert {name: tensor.tolist() for name, tensor in result.items()} == {LONG_NAME: [[1], [2]]}


async def test_a_file_for_another_chip_fails_the_start(emulator, tmp_path):
    ready = await asyncio.to_thread(atc, network(tmp_path, "rows"), "--input_shape=x:1,2")
    emulator.configure(soc="Ascend910B4")
    with pytest.raises(SetupError, match=r"cannot load .* Ascend910B4.*: acl.mdl.load_from_file"):
        await Pipeline(device="ascend", **scope(ready)).__aenter__()


async def test_uint8_input_can_be_chosen(emulator, monkeypatch):
    monkeypatch.setenv("FAKE_CANN_UINT8_INPUT", "1")
    settings = {"config": "detection", "device": "ascend", "ascend": {"uint8_input": True}}
    (frame,) = await records(page("Gate 7"), settings)
    assert len(frame.lines) == 1


@pytest.mark.parametrize(
    "harsh", [{"mixed_gears": False, "hold_gil": True}, {"run_mode": 0}, {"version": 9}]
)
async def test_nothing_unconfirmed_is_relied_on(rows, emulator, harsh):
    emulator.configure(execute_ms=1, copy_ms=0.2, **harsh)
    async with rows(slots=4) as pipeline:
        await negates(pipeline, 60)


@pytest.mark.parametrize("dims", ["1;2;4", None])
async def test_work_that_faults_is_done_again_on_a_new_stream(rows, emulator, dims):
    emulator.configure(sticky_faults=True)
    async with rows(dims=dims, streams=1) as pipeline:
        emulator.inject("execute:2+/5:507011")
        await negates(pipeline, 20)
    counts = emulator.statistics()
    assert (counts["faults"], counts["executions"], counts["loads"]) == (5, 25, 6)


async def test_a_second_fault_fails_only_the_work_in_flight(rows, emulator):
    async with rows(streams=1) as pipeline:
        emulator.inject("execute:3-4:507015")
        calls = (pipeline.infer([[n, n]]) for n in range(6))
        results = await asyncio.gather(*calls, return_exceptions=True)
    (failure,) = (result for result in results if isinstance(result, DeviceError))
    assert "ACL_ERROR_RT_AICORE_EXCEPTION (507015)" in str(failure)
    assert all(it is failure or it["y"].tolist() == [[-n, -n]] for n, it in enumerate(results))


async def test_a_call_that_is_refused_midway_leaves_nothing_queued(rows, emulator):
    emulator.configure(copy_ms=20)
    async with rows(streams=1, slots=1) as pipeline:
        emulator.inject("execute_async:1:100000")
        with pytest.raises(DeviceError, match="execute_async gave ACL_ERROR_INVALID_PARAM"):
            await negates(pipeline, 1)
        await negates(pipeline, 2)


async def test_a_lost_card_moves_its_work_to_the_other(rows, emulator):
    emulator.configure(devices=2, execute_ms=1)
    async with rows("ascend:0,1") as pipeline:
        await negates(pipeline, 30)
        assert min(emulator.statistics(card)["executions"] for card in (0, 1)) > 0
        emulator.inject("execute@1:1+:507010")
        await negates(pipeline, 60)
        assert pipeline.stats().scopes["scope-0"].lanes == 2
        emulator.inject("execute@0:1+:507053")
        with pytest.raises(DeviceLostError, match=r"ascend:0 is lost: .*DEVICE_MEM_ERROR"):
            await negates(pipeline, 1)


async def test_a_stream_that_hangs_is_given_up_and_its_memory_is_never_freed(rows, emulator):
    async with rows(ascend={"timeout": 2}) as pipeline:
        emulator.inject("execute:1:hang")
        await negates(pipeline, 12)
        assert pipeline.stats().scopes["scope-0"].lanes == 1
    assert emulator.violations() == []
    assert "1 x stream" in emulator.leaks()
    emulator.reset()


@pytest.mark.parametrize(
    "fault", ["malloc:2:207001", "malloc_host:9:207001", "load_from_file:2:245000"]
)
async def test_running_out_of_memory_fails_the_start_and_leaks_nothing(rows, emulator, fault):
    emulator.inject(fault)
    with pytest.raises(SetupError, match="try fewer `streams`"):
        await rows().__aenter__()


async def test_leaving_with_work_on_the_device_waits_for_it(rows, emulator):
    emulator.configure(execute_ms=30)
    async with rows() as pipeline:
        calls = [asyncio.create_task(negates(pipeline, 1)) for _ in range(20)]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} == {type(None), SetupError}


async def test_atc_is_not_started_while_another_pipeline_copies(rows, emulator, tmp_path):
    emulator.configure(copy_ms=5)
    async with rows() as busy:

        async def convert():
            async with rows(cache_dir=tmp_path):
                pass

        converting = asyncio.create_task(convert())
        while not converting.done():
            await negates(busy, 8)
        await converting
    assert emulator.violations() == []


async def test_an_output_with_no_bound_or_no_rank_gets_the_configured_room(emulator):
    ports = dict.fromkeys(("start", "limit", "delta"), "int32"), {"y": "int32"}
    counting = operator("Range", *ports, "start:;limit:;delta:")
    counting["scopes"][0]["output_megabytes"] = 0.001
    async with Pipeline(device="ascend", **counting) as count:
        with pytest.raises(StreamOCRError):
            await count.infer((0, 1000, 1))
        assert (await count.infer((3, 9, 2)))["y"].tolist() == [3, 5, 7]
    ports = {"x": "float32", "shape": "int64"}, {"y": "float32"}
    async with Pipeline(
        device="ascend", **operator("Reshape", *ports, "x:1~24;shape:1~4")
    ) as shape:
        for wanted in ((6,), (1, 3, 2)):
            assert (await shape.infer((np.ones(6), wanted)))["y"].shape == wanted


@pytest.mark.parametrize("run_mode", [0, 1])
async def test_the_example_of_the_naming_rule(emulator, run_mode):
    emulator.configure(run_mode=run_mode)
    ports = {"x": "float32", "y": ["float32", "float32"]}, {"z": "float32"}
    settings = operator("ExampleSum", *ports, "x:1~4;y0:1~4;y1:1~4")
    async with Pipeline(device="ascend", **settings) as total:
        assert (await total.infer({"y1": [4.0], "x": [1.0], "y0": [2.0]}))["z"].tolist() == [7]
    with pytest.raises(ModelError, match="no counterpart outside Ascend"):
        await Pipeline(**settings).__aenter__()


async def test_a_ready_file_whose_inputs_could_be_in_either_order_needs_it_named(
    emulator, tmp_path
):
    flags = "--input_shape=b:1,-1;a:1,-1", "--input_format=ND", "--dynamic_dims=2,4;8,8"
    ready = await asyncio.to_thread(atc, network(tmp_path, "two_sums"), *flags)
    with pytest.raises(ModelError, match="in which order"):
        await Pipeline(device="ascend", **scope(ready)).__aenter__()
    async with Pipeline(device="ascend", **scope(ready, "b:1,-1;a:1,-1")) as pipeline:
        sums = await pipeline.infer({"a": [1.0, 2], "b": [5.0, 6, 7, 8]})
    assert (sums["of_a"].item(), sums["of_b"].item()) == (3, 26)


async def test_a_ready_file_whose_shapes_show_the_order_needs_nothing(emulator, tmp_path):
    shapes = "--input_shape=mask:-1,-1;data:1,1,40,-1;label:1,-1", "--input_format=ND"
    model = network(tmp_path, "three_inputs")
    ready = await asyncio.to_thread(atc, model, *shapes, "--dynamic_dims=1,1,20,20;2,2,40,30")
    request = {"data": np.ones((1, 1, 40, 40)), "label": np.ones((1, 30)), "mask": np.ones((2, 2))}
    async with Pipeline(device="ascend", **scope(ready)) as pipeline:
        assert (await pipeline.infer(request))["counted"].tolist() == [[5] * 30]


@pytest.mark.parametrize("failing", ["create_context", "load_from_file"])
async def test_a_stream_that_cannot_be_rebuilt_is_given_up_and_freed(rows, emulator, failing):
    async with rows() as pipeline:
        emulator.inject(f"execute:1:507011,{failing}:1:507899")
        await negates(pipeline, 12)
        assert pipeline.stats().scopes["scope-0"].lanes == 1


def test_doctor_fails_a_card_that_faults(emulator, monkeypatch):
    monkeypatch.setenv("FAKE_CANN_FAULTS", "execute:1+:507011")
    done = streamocr("doctor", "--device", "ascend", "--config", "detection")
    assert (done.returncode, "RT_MODEL_EXECUTE" in done.stdout) == (2, True), done
