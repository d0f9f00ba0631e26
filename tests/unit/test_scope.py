"""The six stages and their runner, on a device that stops at gates."""

import asyncio

import pytest

from gated import FAULT, LOST, UNDECODABLE, Gates, echo_scope, until
from streamocr import DeviceError, DeviceLostError, SetupError
from streamocr.pipeline.engine.concurrency import in_own_task

STAGES = ["preprocess", "profile-select", "set-dims", "execute", "shape-resolve", "postprocess"]


def start(scope, *numbers):
    return [asyncio.create_task(scope.submit([number])) for number in numbers]


async def test_host_stages_run_while_the_device_is_busy():
    gates = Gates("postprocess")
    async with echo_scope(gates, slots=3) as (scope, _):
        calls = start(scope, 1)
        await gates.reached("postprocess")
        gates.close("device")
        calls += start(scope, 2)
        await gates.reached("device", 2)
        calls += start(scope, 3)
        await gates.reached("set-dims", 3)  # 3 is prepared while 2 runs and 1 is decoded
        assert not any(call.done() for call in calls)
        gates.open()
        assert await asyncio.gather(*calls) == [[1], [2], [3]]
        assert list(scope.stats().stages) == STAGES


async def test_lanes_run_at_the_same_time():
    gates = Gates("device")
    async with echo_scope(gates, lanes=2) as (scope, device):
        calls = start(scope, 1, 2)
        await gates.reached("device", 2)
        assert device.batches == []
        gates.open()
        assert await asyncio.gather(*calls) == [[1], [2]]


async def test_queues_hold_their_bounds():
    gates = Gates("device")
    async with echo_scope(gates, queue_size=2, workers=1, slots=2) as (scope, _):
        calls = start(scope, *range(100))
        # Two slots, then one item in the hands of each earlier stage and two in each queue between.
        admitted = 2 + 3 + 2 * 2
        await gates.reached("preprocess", admitted)
        await until(lambda: [s.queued for s in scope.stats().stages.values()] == [2, 2, 2, 0, 0, 0])
        await until(lambda: scope.stats().stages["preprocess"].items == admitted)
        assert gates.arrivals["preprocess"] == admitted
        assert scope.stats().slots_in_use == 2
        gates.open()
        assert await asyncio.gather(*calls) == [[number] for number in range(100)]


async def test_order_is_kept_across_lanes_and_batches():
    async with echo_scope(Gates(), batches=(1, 2, 4), lanes=3) as (scope, _):
        jobs = [list(range(first, first + 7)) for first in range(0, 210, 7)]
        assert await asyncio.gather(*map(scope.submit, jobs)) == jobs


async def test_jobs_share_a_batch():
    async with echo_scope(Gates(), batches=(1, 4), batch_deadline=10) as (scope, device):
        assert await asyncio.gather(*start(scope, 1, 2, 3, 4)) == [[1], [2], [3], [4]]
        assert [sorted(batch) for batch in device.batches] == [[1, 2, 3, 4]]


async def test_a_batch_goes_padded_at_its_deadline():
    async with echo_scope(Gates(), batches=(4,)) as (scope, device):
        assert await scope.submit([7]) == [7]
        assert device.batches == [[7, 0, 0, 0]]
        assert scope.stats().padding_waste == 0.75


# The gate that holds the work, and how the test knows that its own item is at the stage.
HOLDS = {
    "preprocess": ("preprocess", lambda gates, stats: gates.arrivals["preprocess"] == 2),
    "profile-select": ("", lambda gates, stats: stats["profile-select"].items == 2),
    "set-dims": ("set-dims", lambda gates, stats: gates.arrivals["set-dims"] == 2),
    "execute": ("device", lambda gates, stats: stats["execute"].items == 2),
    "shape-resolve": ("device", lambda gates, stats: gates.arrivals["device"] == 1),
    "postprocess": ("postprocess", lambda gates, stats: gates.arrivals["postprocess"] == 2),
}


def holding(stage):
    gates = Gates(HOLDS[stage][0])
    waits = {"batches": (4,), "batch_deadline": 10} if stage == "profile-select" else {}
    return gates, echo_scope(gates, **waits)


@pytest.mark.parametrize("stage", STAGES)
async def test_cancelling_a_call_at_each_stage_leaks_nothing(stage):
    gates, opening = holding(stage)
    async with opening as (scope, _):
        calls = start(scope, 1, 2)
        await until(lambda: HOLDS[stage][1](gates, scope.stats().stages))
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)  # returns although the stage is still held
        gates.open()
        later = [3, 4] if stage == "profile-select" else [3, 4, 5, 6]
        assert await scope.submit(later) == later
        await until(lambda: scope.stats().slots_in_use == 0)
        assert all(stats.queued == 0 for stats in scope.stats().stages.values())


@pytest.mark.parametrize("stage", STAGES)
async def test_cancelling_the_owner_at_each_stage_frees_all_after_the_work_stops(stage):
    gates, opening = holding(stage)
    opened = asyncio.Future()

    async def own():
        async with in_own_task(opening) as pair:
            opened.set_result(pair)
            await asyncio.Event().wait()

    owner = asyncio.create_task(own())
    scope, device = await opened
    calls = start(scope, 1, 2)
    await until(lambda: HOLDS[stage][1](gates, scope.stats().stages))
    for _ in range(50):
        owner.cancel()
        await asyncio.sleep(0)
    assert stage == "profile-select" or device.open_lanes  # the buffers are still in use
    gates.open()
    await asyncio.wait([owner, *calls])
    assert owner.cancelled()
    assert all(isinstance(call.exception(), SetupError) for call in calls)
    assert not device.open_lanes
    assert not device.faults


async def test_a_failure_costs_only_its_own_job():
    async with echo_scope(Gates(), batches=(2,), batch_deadline=10) as (scope, _):
        bad, good = await asyncio.gather(*start(scope, UNDECODABLE, 5), return_exceptions=True)
        assert (str(bad), good) == ("undecodable", [5])
        with pytest.raises(DeviceError, match="a passing fault"):
            await scope.submit([FAULT, 1])
        assert await scope.submit([8, 9]) == [8, 9]
        assert scope.stats().slots_in_use == 0


async def test_a_lost_device_fails_every_call_with_one_exception():
    gates = Gates("device")
    async with echo_scope(gates) as (scope, _):
        calls = start(scope, LOST)
        await gates.reached("device")
        calls += start(scope, *range(40))
        gates.open()
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert isinstance(errors[0], DeviceLostError)
        assert all(error is errors[0] for error in errors)
        with pytest.raises(DeviceLostError):
            await scope.submit([1])


async def test_the_work_of_a_lost_lane_moves_to_the_others():
    async with echo_scope(Gates(), batches=(1, 2), lanes=3) as (scope, device):
        device.dead_lanes = {0, 2}
        assert await asyncio.gather(*start(scope, *range(60))) == [[n] for n in range(60)]
        assert (scope.stats().lanes, scope.stats().slots_in_use) == (1, 0)
        device.dead_lanes.add(1)
        with pytest.raises(DeviceLostError):
            await scope.submit([1])


async def test_a_run_that_has_not_ended_shows_in_the_statistics():
    gates = Gates("device")
    async with echo_scope(gates) as (scope, _):
        (call,) = start(scope, 1)
        await gates.reached("device")
        assert scope.stats().running_for > 0
        gates.open()
        await call
        assert scope.stats().running_for == 0
