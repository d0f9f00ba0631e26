"""The emulator's streams, events, memory, faults, timings and report."""

import json
import threading

import pytest
from fake_cann_kit import (
    GEARED,
    JUNK,
    ON_DEVICE,
    RANGED,
    STATIC,
    TO_DEVICE,
    TO_HOST,
    address,
    dims_of,
    download,
    npu_fixture,  # noqa: F401
    ok,
    on_a_new_thread,
    ramp,
    run_python,
    upload,
)

from fake_cann import acl
from fake_cann.acl import emulator
from fake_cann.acl._core import stream as streams

rt = acl.rt


def test_init_and_finalize_repeat(npu):
    assert acl.init() == 100002
    npu.close()
    assert acl.finalize() == 100037
    assert (acl.get_soc_name(), rt.get_run_mode()) == ("Ascend310P3", (1, 0))
    assert acl.init(str(npu.folder / "absent.json")) == 100003
    assert (acl.init(), rt.set_device(0), rt.reset_device(0), acl.finalize()) == (0, 0, 0, 0)
    assert (emulator.violations(), emulator.leaks()) == ([], [])


def test_there_are_no_constants():
    assert [name for each in (acl, rt, acl.mdl) for name in vars(each) if name.isupper()] == []


def test_devices_are_counted_and_narrowed(npu, monkeypatch):
    monkeypatch.setenv("FAKE_CANN_DEVICES", "4")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,3")
    npu.open()
    assert (rt.get_device_count(), rt.set_device(2)) == ((2, 0), 107001)
    emulator.reset()
    emulator.configure(devices=0)
    assert (acl.init(), rt.get_device_count(), rt.set_device(0)) == (0, (0, 0), 207004)


def test_the_default_context_lasts_until_the_last_reset(npu):
    npu.close()
    ok(acl.init() or rt.set_device(0) or on_a_new_thread(rt.set_device, 0) or rt.reset_device(0))
    assert rt.synchronize_stream(0) == 0
    assert emulator.leaks() == ["1 x set_device(0)"]
    ok(rt.reset_device(0))
    assert rt.synchronize_stream(0) == 107002


def test_the_error_text_is_per_thread_and_read_once(npu):
    rt.set_device(9)
    assert on_a_new_thread(acl.get_recent_err_msg) is None
    assert "no device 9" in acl.get_recent_err_msg()
    assert acl.get_recent_err_msg() is None


def test_new_memory_is_junk_and_can_run_out(npu):
    npu.open(memory_mb=1)
    assert set(download(npu.malloc(1000), 1000, "uint8")) == {JUNK}
    assert set(acl.util.ptr_to_bytes(npu.pinned(1000), 1000)) == {JUNK}
    assert rt.get_mem_info(1) == (2**20 - 1000, 2**20, 0)
    assert rt.malloc(2**20, 0) == (0, 207001)
    npu.close()


def test_python_objects_lend_their_own_storage(npu):
    array, target, device = ramp(4), bytes(bytearray(16)), npu.malloc(16)
    ok(rt.memcpy(device, 16, acl.util.numpy_to_ptr(array), 16, TO_DEVICE))
    pointer = acl.util.bytes_to_ptr(target)
    ok(rt.memcpy(pointer, 16, device, 16, TO_HOST))
    assert target == array.tobytes()
    assert acl.util.ptr_to_numpy(pointer, (2, 2), 11).tolist() == [[0, 1], [2, 3]]
    npu.close()


def test_on_the_board_memory_is_one_and_pinned_memory_is_not_aligned(npu):
    npu.open(run_mode=0)
    device = upload(npu.malloc(16), ramp(4))
    assert acl.util.ptr_to_bytes(device, 16) == ramp(4).tobytes()
    assert npu.pinned(16) % 64
    ok(rt.memcpy_async(npu.malloc(16), 16, device, 16, 0, npu.stream) or npu.wait())
    npu.close()


def test_streams_and_events_run_out(npu):
    assert [rt.create_event()[1] for _ in range(1024)][-2:] == [0, 207007]
    assert [rt.create_stream()[1] for _ in range(1024)][-1] == 207008


def test_a_timeout_cancels_nothing(npu):
    device, event = npu.malloc(8), npu.event()
    assert rt.query_event_status(event) == (1, 0)
    emulator.hold(npu.stream)
    ok(rt.memset_async(device, 8, 5, 8, npu.stream) or rt.record_event(event, npu.stream))
    assert (rt.stream_query(npu.stream), rt.query_event_status(event)) == ((1, 0), (0, 0))
    assert rt.synchronize_stream_with_timeout(npu.stream, 1) == 507046
    assert rt.synchronize_event_with_timeout(event, 1) == 507047
    emulator.release(npu.stream)
    ok(rt.synchronize_event(event))
    assert (rt.stream_query(npu.stream), rt.query_event_status(event)) == ((0, 0), (1, 0))
    assert download(device, 8, "uint8").tolist() == [5] * 8
    npu.close()


def test_an_event_orders_two_streams_and_a_model_may_follow_it(npu):
    model, other = npu.model(STATIC), npu.new_stream()
    event = npu.own(rt.create_event_with_flag(1), rt.destroy_event)
    model.feed(ramp(2, 64))
    emulator.hold(npu.stream)
    ok(model.queue() or rt.record_event(event, npu.stream))
    ok(rt.stream_wait_event(other, event) or rt.reset_event(event, other))
    ok(rt.memcpy_async(address(model.inputs), 512, address(model.outputs), 512, ON_DEVICE, other))
    ok(model.queue(other))
    assert rt.synchronize_stream_with_timeout(other, 1) == 507046
    emulator.release()
    ok(rt.synchronize_stream(other))
    assert (model.result((2, 64)) == 4 * ramp(2, 64)).all()
    npu.close()


def test_callbacks_run_in_stream_order_on_the_lent_thread(npu):
    host, seen, stop = npu.pinned(64), [], threading.Event()

    def serve(_):
        while not stop.is_set():
            assert rt.process_report(100) in (0, 507012, 107012)

    def note(data):
        seen.append((data, acl.util.ptr_to_bytes(host, 1), threading.get_ident()))

    thread = ok(acl.util.start_thread(serve, []))
    ok(rt.subscribe_report(thread, npu.stream))
    ok(rt.memset_async(host, 64, 7, 64, npu.stream) or rt.launch_callback(note, [1], 1, npu.stream))
    ok(npu.wait())
    stop.set()
    ok(rt.unsubscribe_report(thread, npu.stream) or acl.util.stop_thread(thread))
    assert seen == [([1], b"\x07", thread)]
    npu.close()


def test_the_310_has_only_blocking_callbacks(npu):
    npu.open(soc="Ascend310")
    assert rt.launch_callback(print, [], 0, npu.stream) == 207000


def test_a_fault_leaves_junk_and_is_reported_once_by_the_stream(npu):
    model, host, event = npu.model(STATIC), npu.pinned(512), npu.event()
    model.feed(ramp(2, 64))
    emulator.inject("execute:2:507011")
    ok(model.queue() or model.queue() or rt.record_event(event, npu.stream))
    ok(rt.memcpy_async(host, 512, address(model.outputs), 512, TO_HOST, npu.stream))
    assert (rt.synchronize_event(event), rt.query_event_status(event)) == (0, (0, 0))
    assert (npu.wait(), npu.wait()) == (507011, 0)
    assert set(acl.util.ptr_to_bytes(host, 512)) == {JUNK}
    ok(model.queue() or npu.wait())
    npu.close()


@pytest.mark.parametrize(
    ("settings", "failing"),
    [
        ({"faults": "execute:2+:507015"}, [2, 3, 4, 5]),
        ({"faults": "execute:2-3:507015"}, [2, 3]),
        ({"faults": "execute:1+/2:507015"}, [1, 3, 5]),
        ({"faults": "execute@1:1:507015, execute@0:4:507015"}, [4]),
        ({"faults": "execute:4:507010"}, [4, 5]),
        ({"faults": "execute:3:507015", "sticky_faults": True}, [3, 4, 5]),
        ({"faults": "execute:1:hang=1"}, []),
    ],
)
def test_fault_rules(npu, settings, failing):
    npu.open(**settings)
    model = npu.model(STATIC)
    assert [number for number in range(1, 6) if model.execute()] == failing
    npu.close()


def test_host_calls_and_copies_fail_on_demand(npu):
    emulator.inject("malloc:2:207001,copy:1:507013")
    device = npu.malloc(8)
    assert rt.malloc(8, 0) == (0, 207001)
    ok(rt.memset_async(device, 8, 0, 8, npu.stream))
    assert rt.synchronize_device() == 507013
    with pytest.raises(ValueError, match="not a fault"):
        emulator.inject("execute:soon")


def test_stop_on_failure_spreads_to_the_context(npu):
    model, other = npu.model(STATIC), npu.new_stream()
    emulator.inject("execute:1:507011")
    emulator.hold()
    ok(rt.set_stream_failure_mode(other, 1) or model.queue() or model.queue())
    emulator.release()
    assert (npu.wait(), npu.wait(), model.queue(other)) == (507011,) * 3
    assert emulator.statistics()["executions"] == 1


def test_a_hang_stops_only_its_stream(npu):
    hung, healthy = npu.model(STATIC), npu.model(STATIC)
    emulator.inject("execute:1:hang")
    ok(hung.queue())
    assert emulator.wait_until_stopped()
    ok(healthy.execute())
    assert rt.synchronize_stream_with_timeout(npu.stream, 1) == 507046
    emulator.release(emulator.streams()[0])
    ok(npu.wait())
    npu.close()


def test_one_execution_runs_at_a_time_and_takes_its_set_time(npu):
    npu.open(execute_ms=5, compute=False)
    lanes = [(npu.model(STATIC), npu.new_stream()) for _ in range(2)]
    start, end = npu.event(), npu.event()
    ok(rt.record_event(start, lanes[0][1]))
    for model, stream in lanes * 2:
        ok(model.queue(stream))
    ok(rt.record_event(end, lanes[0][1]) or rt.synchronize_device())
    device = emulator.statistics()
    assert (device["executions"], device["busy_seconds"]) == (4, pytest.approx(0.02))
    assert device["last_end"] - device["first_start"] > 0.0199
    assert ok(rt.event_elapsed_time(start, end)) > 9.9
    npu.close()


def test_without_computing_outputs_read_as_zeros(npu):
    npu.open(compute=False)
    model, host = npu.model(GEARED), npu.pinned(128)
    for _ in range(2):
        acl.util.ptr_to_numpy(host, (128,), 2)[:] = 1
        ok(rt.memcpy_async(address(model.inputs), 128, host, 128, TO_DEVICE, npu.stream))
        ok(model.set_dims(2, 16) or model.queue())
        ok(rt.memcpy_async(host, 128, address(model.outputs), 128, TO_HOST, npu.stream))
        ok(npu.wait())
        assert acl.util.ptr_to_bytes(host, 128) == bytes(128)
    ranged = npu.model(RANGED)
    ranged.describe(3, 9)
    ok(ranged.execute())
    assert dims_of(acl.mdl.get_dataset_tensor_desc(ranged.outputs, 0)) == [3, 9]
    npu.close()


@pytest.mark.parametrize("hold_gil", [False, True])
def test_a_wait_holds_the_gil_only_when_asked(npu, monkeypatch, hold_gil):
    holds = []
    monkeypatch.setattr(streams, "_usleep", holds.append)
    npu.open(hold_gil=hold_gil)
    emulator.hold()
    ok(rt.record_event(npu.event(), npu.stream))
    assert rt.synchronize_stream_with_timeout(npu.stream, 500) == 507046
    assert bool(holds) == hold_gil


def test_the_report_is_written_at_exit(tmp_path):
    done = run_python(
        "-c",
        "import acl\nacl.init()\nacl.rt.set_device(1)\nacl.rt.malloc(8, 0)\nacl.rt.free(1)",
        FAKE_CANN_REPORT=str(tmp_path / "report-{pid}.json"),
        FAKE_CANN_DEVICES="2",
    )
    report = json.loads(next(tmp_path.glob("report-[0-9]*.json")).read_text())
    assert [violation["check"] for violation in report["violations"]] == ["bad-free"]
    assert report["leaks"] == ["1 x device memory of 8 bytes", "1 x set_device(1)"]
    assert (report["finalized"], len(report["devices"])) == (False, 2)
    assert "leaked: 1 x device memory" in done.stderr


def test_leaks_outlast_finalize(npu):
    acl.mdl.create_dataset()
    ok(rt.malloc_host(8))
    npu.undo.close()
    assert emulator.leaks() == ["1 x dataset", "1 x pinned memory of 8 bytes"]
