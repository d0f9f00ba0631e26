"""Each of the emulator's checks fires, alone, when a program commits that misuse."""

import contextlib
import multiprocessing.util
import os
import subprocess
import threading

import numpy as np
import pytest
from fake_cann_kit import (
    GEARED,
    JUNK,
    ON_DEVICE,
    RANGED,
    ROOT,
    STATIC,
    TO_DEVICE,
    TO_HOST,
    address,
    download,
    fired,
    npu_fixture,  # noqa: F401
    ok,
    on_a_new_thread,
    operator,
    ramp,
    run_python,
    upload,
)

from fake_cann import acl
from fake_cann.acl import emulator
from fake_cann.acl._core.checks import Check

rt, mdl = acl.rt, acl.mdl
MISUSES = []


def misuse(check, answer=0):
    """Registers a function that commits a misuse and returns what the offending call answered."""

    def register(function, name=None):
        MISUSES.append(pytest.param(function, check, answer, id=name or function.__name__))

    return register


def one_liners(check, answer, **functions):
    for name, function in functions.items():
        misuse(check, answer)(function, name)


def queue_copy(npu, stream=None):
    device, host = npu.malloc(64), npu.pinned(64)
    ok(rt.memcpy_async(device, 64, host, 64, TO_DEVICE, stream or npu.stream))
    return device, host


def queued(npu):
    model = npu.model(STATIC)
    ok(model.queue())
    return model


def in_another_context(function, *arguments):
    ok(rt.create_context(0))
    return function(*arguments)


def twice(function, *arguments):
    ok(function(*arguments))
    return function(*arguments)


def raised(error, function, *arguments, **keywords):
    with pytest.raises(error):
        function(*arguments, **keywords)
    return error


def in_a_callback(npu, function):
    answers = []
    ok(rt.subscribe_report(threading.get_ident(), npu.stream))
    ok(rt.launch_callback(lambda _: answers.append(function()), [], 1, npu.stream))
    ok(rt.process_report(30_000))
    return answers[0]


def infer(npu, name, inputs, outputs, **attributes):
    buffers = [npu.buffer(0, 0) for _ in inputs]
    attr = npu.attributes(**attributes)
    return acl.op.infer_shape(name, inputs, buffers, len(outputs), outputs, attr)


def relu(npu, stream, size=16):
    desc, buffers = npu.tensor("float32", [4]), [npu.buffer(npu.malloc(size), size) for _ in "xy"]
    return acl.op.execute_v2("Relu", [desc], buffers[:1], [desc], buffers[1:], 0, stream)


def build_relu(npu):
    npu.build_operators(operator("Relu", [("float", [4])], [("float", [4])]))


one_liners(
    "argument-type",
    TypeError,
    numpy_integer=lambda npu: raised(TypeError, rt.malloc, np.int64(8), 0),
    keyword=lambda npu: raised(TypeError, rt.malloc, 8, policy=0),
    too_few_arguments=lambda npu: raised(TypeError, rt.malloc, 8),
    path_object=lambda npu: raised(TypeError, mdl.load_from_file, npu.folder),
    numpy_dims=lambda npu: raised(TypeError, npu.model(GEARED).set_dims, 2, np.int64(16)),
    tuple_attribute=lambda npu: raised(
        TypeError, acl.op.set_attr_list_int, npu.attributes(), "perm", (0, 1)
    ),
)
one_liners(
    "bad-argument",
    100000,
    empty_malloc=lambda npu: rt.malloc(0, 0)[1],
    unbounded_range_as_a_size=lambda npu: rt.malloc_host(-1)[1],
    report_timeout_of_0=lambda npu: rt.process_report(0),
    gear_count_index_1=lambda npu: mdl.get_input_dynamic_gear_count(npu.model(GEARED).desc, 1)[1],
    too_few_gears=lambda npu: mdl.get_input_dynamic_dims(npu.model(GEARED).desc, -1, 2)[1],
    no_dims=lambda npu: npu.model(GEARED).set_dims(),
    no_selector_buffer=lambda npu: npu.model(GEARED).set_dims(2, 16, dataset=npu.dataset(2048)),
    null_selector=lambda npu: npu.model(GEARED).set_dims(2, 16, dataset=npu.dataset(2048, 0)),
    no_such_output=lambda npu: mdl.get_cur_output_dims(npu.model(GEARED).desc, 1)[1],
    range_of_one_item=lambda npu: acl.get_tensor_desc_dim_range(npu.tensor("int32", [1]), 0, 1)[1],
    range_of_no_rank=lambda npu: acl.get_tensor_desc_dim_range(npu.tensor("int32", [-2]), 0, 2)[1],
    wrong_output_count=lambda npu: acl.op.infer_shape("Relu", [], [], 1, [], 0),
)
one_liners(
    "bad-argument",
    107000,
    timeout_below_minus_1=lambda npu: rt.synchronize_stream_with_timeout(npu.stream, -2),
    timeout_of_0=lambda npu: rt.synchronize_event_with_timeout(npu.event(), 0),
)
one_liners(
    "bad-handle",
    107000,
    destroyed_stream=lambda npu: twice(rt.destroy_stream, npu.stream),
    stream_before_event=lambda npu: rt.record_event(npu.stream, npu.event()),
)
one_liners("bad-handle", 100011, unloaded=lambda npu: twice(mdl.unload, npu.model(STATIC).id))
one_liners(
    "no-context",
    107002,
    wait_on_a_new_thread=lambda npu: on_a_new_thread(npu.wait),
    malloc_on_a_new_thread=lambda npu: on_a_new_thread(rt.malloc, 8, 0)[1],
    context_destroyed=lambda npu: rt.destroy_context(ok(rt.create_context(0))) or npu.wait(),
)
one_liners(
    "default-context", 107000, get_default=lambda npu: rt.set_device(0) or rt.get_context()[1]
)
one_liners(
    "wrong-context",
    107003,
    foreign_stream=lambda npu: in_another_context(rt.destroy_stream, npu.stream),
    foreign_event=lambda npu: in_another_context(rt.stream_wait_event, 0, npu.event()),
)
one_liners(
    "wrong-context", 107004, foreign_model=lambda npu: in_another_context(npu.model(STATIC).execute)
)
one_liners(
    "teardown-order",
    0,
    context_before_stream=lambda npu: rt.destroy_context(npu.context),
    device_before_context=lambda npu: rt.set_device(0) or rt.reset_device(0),
    finalize_before_context=lambda npu: acl.finalize(),
    stream_before_unsubscribing=lambda npu: (
        rt.subscribe_report(1, npu.stream) or rt.destroy_stream(npu.stream)
    ),
)
one_liners(
    "destroyed-in-use",
    0,
    busy_stream=lambda npu: queue_copy(npu) and rt.destroy_stream(npu.stream),
    busy_model=lambda npu: mdl.unload(queued(npu).id),
    busy_dataset=lambda npu: mdl.destroy_dataset(queued(npu).outputs),
    busy_buffer=lambda npu: acl.destroy_data_buffer(mdl.get_dataset_buffer(queued(npu).inputs, 0)),
)
one_liners(
    "failure-mode-twice",
    107000,
    failure_mode_twice=lambda npu: twice(rt.set_stream_failure_mode, npu.stream, 0),
)
one_liners(
    "event-kind",
    107000,
    reset_plain_event=lambda npu: rt.reset_event(ok(rt.create_event()), npu.stream),
    wait_without_flag=lambda npu: rt.stream_wait_event(npu.stream, npu.event(0x8)),
    time_without_flag=lambda npu: rt.event_elapsed_time(npu.event(0x1), npu.event(0x1))[1],
)
one_liners(
    "event-rerecorded",
    0,
    plain_event_twice=lambda npu: twice(rt.record_event, ok(rt.create_event()), npu.stream),
)
one_liners("deprecated-call", (0, 0), query_event=lambda npu: rt.query_event(npu.event()))
one_liners("subscription", 107011, subscribed_twice=lambda npu: twice(rt.subscribe_report, 1, 0))
one_liners(
    "subscription",
    107015,
    callback_without_thread=lambda npu: rt.launch_callback(print, [], 1, npu.stream),
    unsubscribe_a_stranger=lambda npu: rt.unsubscribe_report(1, npu.stream),
)
one_liners(
    "call-in-callback",
    107000,
    wait_in_callback=lambda npu: in_a_callback(npu, npu.wait),
    queue_in_callback=lambda npu: in_a_callback(npu, npu.model(STATIC).queue),
)
one_liners(
    "call-in-callback",
    0,
    malloc_in_callback=lambda npu: in_a_callback(npu, lambda: rt.malloc(8, 0)[1]),
)
one_liners(
    "bad-free",
    107000,
    double_free=lambda npu: twice(rt.free, npu.malloc(8)),
    other_allocator=lambda npu: rt.free(npu.pinned(8)),
    inside_a_block=lambda npu: rt.free_host(npu.pinned(128) + 64),
)
one_liners(
    "out-of-bounds",
    107000,
    past_dest_max=lambda npu: rt.memcpy(npu.malloc(64), 8, npu.pinned(64), 9, TO_DEVICE),
    past_the_block=lambda npu: rt.memcpy(npu.malloc(8), 64, npu.pinned(64), 64, TO_DEVICE),
    past_the_bytes=lambda npu: rt.memcpy(npu.malloc(9), 9, acl.util.bytes_to_ptr(b"abc"), 9, 1),
)
one_liners(
    "wrong-memory",
    RuntimeError,
    host_reads_device=lambda npu: raised(RuntimeError, acl.util.ptr_to_bytes, npu.malloc(8), 8),
)
one_liners(
    "copy-kind",
    207000,
    async_host_to_host=lambda npu: rt.memcpy_async(npu.pinned(8), 8, npu.pinned(8), 8, 0, 0),
)
one_liners(
    "copy-kind", 0, wrong_kind=lambda npu: rt.memcpy(npu.malloc(8), 8, npu.pinned(8), 8, TO_HOST)
)
one_liners(
    "unaligned",
    107008,
    unaligned_copy=lambda npu: rt.memcpy_async(npu.malloc(8), 8, npu.pinned(64) + 32, 8, 1, 0),
)
one_liners(
    "data-race",
    0,
    read_before_the_wait=lambda npu: queued(npu).result(4).size - 4,
    write_before_the_wait=lambda npu: rt.memset(queue_copy(npu)[1], 8, 0, 8),
    two_streams=lambda npu: rt.memset_async(queue_copy(npu)[0], 8, 0, 8, npu.new_stream()),
)
one_liners("strided-array", True, strided=lambda npu: acl.util.numpy_to_ptr(ramp(4, 4).T) > 0)
one_liners("model-shared", 500002, two_lanes=lambda npu: queued(npu).queue(npu.new_stream()))
one_liners(
    "not-a-gear",
    145012,
    only_the_geared_axes=lambda npu: npu.model(GEARED).set_dims(16),
    changed_static_axis=lambda npu: npu.model(GEARED).set_dims(3, 16),
)
one_liners("not-a-gear", 145013, between_gears=lambda npu: npu.model(GEARED).set_dims(2, 17))
one_liners(
    "short-buffer",
    145012,
    short_selector=lambda npu: npu.model(GEARED).set_dims(2, 16, dataset=npu.dataset(2048, 3)),
)
one_liners(
    "short-buffer", 100000, short_operand=lambda npu: build_relu(npu) or relu(npu, 0, size=15)
)
one_liners("out-of-range", 100000, range_not_described=lambda npu: npu.model(RANGED).execute())
one_liners(
    "operator-arguments",
    100023,
    missing_attribute=lambda npu: infer(npu, "Cast", [npu.tensor("int32", [1])], []),
    misspelt_attribute=lambda npu: infer(npu, "SoftmaxV2", [npu.tensor("int32", [1])], [], axis=1),
)


@misuse("not-initialized", 100001)
def call_after_finalize(npu):
    npu.close()
    return rt.set_device(0)


@misuse("forked-child", 507899)
def call_in_a_forked_child(npu):
    done = run_python(
        "-c",
        "import acl, os, acl.emulator\n"
        "acl.init()\n"
        "if os.fork() == 0: print(acl.rt.set_device(0), acl.emulator.violations()[0].check)\n"
        "else: os.wait()",
    )
    code, check = done.stdout.split()
    return int(code), [check]


@misuse("fork-during-copy")
def subprocess_during_a_copy(npu):
    queue_copy(npu)
    return subprocess.run(["true"]).returncode


@misuse("fork-during-copy")
def system_during_a_copy(npu):
    queue_copy(npu)
    return os.system("true")


@misuse("fork-during-copy")
def spawn_method_during_a_copy(npu):
    queue_copy(npu)
    return os.waitpid(multiprocessing.util.spawnv_passfds(b"/bin/true", [b"true"], []), 0)[1]


@misuse("fork-during-copy")
def fork_during_a_copy(npu):
    queue_copy(npu)
    return os.waitpid(os.fork() or os._exit(0), 0)[1]


@misuse("event-timing", 107000)
def timing_before_the_wait(npu):
    events = npu.event(), npu.event()
    for event in events:
        ok(rt.record_event(event, npu.stream))
    return rt.event_elapsed_time(*events)[1]


@misuse("subscription", 107000)
def one_thread_for_two_devices(npu):
    npu.open(devices=2)
    ok(rt.subscribe_report(1, npu.stream))
    ok(rt.create_context(1))
    return rt.subscribe_report(1, npu.new_stream())


@misuse("use-after-free", 107000)
def copy_from_freed_memory(npu):
    pointer = npu.malloc(8)
    ok(rt.free(pointer))
    return rt.memcpy(npu.malloc(8), 8, pointer, 8, ON_DEVICE)


@misuse("use-after-free", [JUNK] * 64)
def free_under_a_queued_copy(npu):
    emulator.hold()
    source, target = upload(npu.malloc(64), ramp(16)), npu.malloc(64)
    upload(target, ramp(16))
    ok(rt.memcpy_async(target, 64, source, 64, ON_DEVICE, npu.stream))
    ok(rt.free(source))
    emulator.release()
    ok(npu.wait())
    return download(target, 64, "uint8").tolist()


@misuse("source-changed", [9] * 64)
def refill_under_a_queued_copy(npu):
    emulator.hold()
    device, host = npu.malloc(64), npu.pinned(64)
    view = acl.util.ptr_to_numpy(host, (64,), 2)
    ok(rt.memcpy_async(device, 64, host, 64, TO_DEVICE, npu.stream))
    view[:] = 9
    emulator.release()
    ok(npu.wait())
    return download(device, 64, "uint8").tolist()


@misuse("dangling-pointer", [JUNK] * 16)
def pointer_to_a_temporary(npu):
    device, pointer = npu.malloc(16), acl.util.bytes_to_ptr(ramp(4).tobytes())
    ok(rt.memcpy(device, 16, pointer, 16, TO_DEVICE))
    return download(device, 16, "uint8").tolist()


@misuse("wrong-memory", 107000)
def unpinned_async_copy(npu):
    array = ramp(16)
    return rt.memcpy_async(npu.malloc(64), 64, array.ctypes.data, 64, TO_DEVICE, npu.stream)


def execute_on(npu, source, target):
    model = npu.model(STATIC)
    for dataset, pointer in ((model.inputs, source), (model.outputs, target)):
        ok(acl.update_data_buffer(mdl.get_dataset_buffer(dataset, 0), pointer, 512))
    return model.execute()


@misuse("wrong-memory", 100000)
def model_on_host_memory(npu):
    return execute_on(npu, npu.pinned(512), npu.malloc(512))


@misuse("wrong-memory", 100000)
def infer_shape_on_device_memory(npu):
    descs, buffer = [npu.tensor("float32", [4])], npu.buffer(npu.malloc(16), 16)
    return acl.op.infer_shape("Relu", descs, [buffer], 1, descs, 0)


@misuse("unaligned", 200003)
def model_on_unaligned_memory(npu):
    return execute_on(npu, npu.malloc(1024) + 32, npu.malloc(512))


@misuse("unpadded")
def pieces_back_to_back(npu):
    block = npu.malloc(1024)
    return execute_on(npu, block, block + 512)


@misuse("model-shared", 500002)
def two_threads_execute_one_model(npu):
    model = npu.model(STATIC)
    emulator.hold()
    first = threading.Thread(target=lambda: rt.set_context(npu.context) or model.execute())
    first.start()
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(first.join)
        afterwards.callback(emulator.release)
        assert emulator.wait_until_stopped()
        return mdl.execute(model.id, *model.datasets())


@misuse("mixed-execution", 500002)
def synchronous_warm_up(npu):
    model = npu.model(STATIC)
    ok(model.execute())
    return model.queue()


@misuse("buffer-count", 145000)
def dataset_without_the_selector(npu):
    model = npu.model(GEARED)
    return mdl.execute(model.id, npu.dataset(2048), model.outputs)


@misuse("short-buffer", 145000)
def static_buffer_65_bytes_short(npu):
    model = npu.model(STATIC)
    return mdl.execute(model.id, npu.dataset(512 - 65), model.outputs)


@misuse("overrun", 2 * 128)
def short_gear_buffer_overruns_its_neighbour(npu):
    model, short, neighbour = npu.model(GEARED), npu.dataset(128), npu.malloc(64)
    model.feed(ramp(2, 256))
    ok(model.set_dims(2, 256))
    ok(mdl.execute(model.id, model.inputs, short))
    assert neighbour - address(short) == 128 * 4
    return download(neighbour, 1).item()


@misuse("wrong-setter", 145013)
def batch_setter_on_a_dims_model(npu):
    model = npu.model(GEARED)
    return mdl.set_dynamic_batch_size(model.id, model.inputs, 1, 16)


@misuse("no-gear-set", 2 * 511)
def no_setter_runs_the_largest_gear(npu):
    model = npu.model(GEARED)
    model.feed(ramp(2, 256))
    ok(model.execute())
    return model.result(512)[-1]


@misuse("not-the-selector", 16)
def wrong_index_overwrites_that_input(npu):
    model = npu.model(GEARED)
    ok(model.set_dims(2, 16, index=0))
    return download(address(model.inputs), 1, "int32").item()


@misuse("selector-changed", 2 * 31)
def queued_execution_runs_the_later_gear(npu):
    model = npu.model(GEARED)
    model.feed(ramp(2, 64))
    emulator.hold()
    ok(model.set_dims(2, 64))
    ok(model.queue())
    ok(model.set_dims(2, 16))
    emulator.release()
    ok(npu.wait())
    assert (model.result(512, "uint8")[128:] == JUNK).all()
    return model.result(32)[-1]


@misuse("selector-overwritten", 507011)
def selector_cleared_with_the_inputs(npu):
    model = npu.model(GEARED)
    ok(model.set_dims(2, 16))
    ok(rt.memset(address(model.inputs, 1), 4, 0, 4))
    return model.execute()


@misuse("mixed-gears", 500002)
def two_gears_queued_where_that_is_forbidden(npu):
    emulator.configure(mixed_gears=False)
    model = npu.model(GEARED)
    inputs, outputs = model.datasets()
    ok(model.set_dims(2, 16) or model.queue() or model.set_dims(2, 64, dataset=inputs))
    return mdl.execute_async(model.id, inputs, outputs, npu.stream)


@misuse("out-of-range", 100000)
def shape_outside_the_range(npu):
    model = npu.model(RANGED)
    model.describe(5, 8)
    return model.execute()


def described_output(npu):
    model = npu.model(RANGED)
    model.describe(1, 8)
    ok(model.execute())
    return model, mdl.get_dataset_tensor_desc(model.outputs, 0)


@misuse("borrowed-description", None)
def output_description_destroyed(npu):
    return acl.destroy_tensor_desc(described_output(npu)[1])


@misuse("bad-handle", 100000)
def output_description_kept(npu):
    model, desc = described_output(npu)
    ok(model.execute())
    return acl.get_tensor_desc_dim_v2(desc, 0)[1]


@misuse("bad-argument", 100000)
def runtime_allocation_with_execute_async(npu):
    model = npu.model(RANGED)
    model.describe(1, 8)
    return mdl.execute_async(model.id, model.inputs, npu.dataset(0), npu.stream)


@misuse("tensor-names", 100000)
def naming_example_as_misprinted(npu):
    inputs = [npu.tensor("float32", [4], name) for name in ("z", "y0", "y1")]
    return infer(npu, "ExampleSum", inputs, [npu.tensor("float32", [-1])])


@misuse("operator-arguments", 100000)
def picture_with_four_channels(npu):
    outputs = [npu.tensor("uint8", [-2]) for _ in range(3)]
    return infer(npu, "OCRDetectionPreHandle", [npu.tensor("uint8", [8, 8, 4])], outputs)


@misuse("operator-stream-shared")
def two_threads_on_the_default_stream(npu):
    build_relu(npu)
    ok(relu(npu, 0) or rt.synchronize_stream(0))
    return on_a_new_thread(lambda: rt.set_context(npu.context) or relu(npu, 0))


@pytest.mark.parametrize(("commit", "check", "answer"), MISUSES)
def test_the_check_fires(npu, commit, check, answer):
    result = commit(npu)
    assert (result if check == "forked-child" else (result, fired())) == (answer, [check])


def test_every_check_has_a_misuse_and_is_documented():
    readme = (ROOT / "README.md").read_text()
    assert {case.values[1] for case in MISUSES} == set(Check)
    assert [check for check in Check if f"`{check}`" not in readme] == []
