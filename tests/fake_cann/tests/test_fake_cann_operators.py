"""The emulator's single operators: what they infer, what they compute, and what they match."""

import numpy as np
import pytest
from fake_cann_kit import (
    ROOT,
    dims_of,
    download,
    npu_fixture,  # noqa: F401
    ok,
    operator,
    ramp,
    upload,
)

from fake_cann import acl
from fake_cann.acl import emulator
from fake_cann.acl._core.prototypes import PROTOTYPES

A, B = ramp(2, 3) - 2, ramp(3) + 1
SOFTMAX = np.exp(A) / np.exp(A).sum(0)
UNKNOWN_RANK = 0xFFFFFFFFFFFFFFFE


def i32(values):
    return np.array(values, "int32")


STEPS = {"start": i32(1), "limit": i32(6), "delta": i32(2)}
# The operator, its inputs, its attributes, its outputs, and what is inferred of the first.
CASES = [
    ("Add", {"x1": A, "x2": B}, {}, {"y": A + B}, [2, 3]),
    ("Sub", {"x1": A, "x2": B}, {}, {"y": A - B}, [2, 3]),
    ("Mul", {"x1": B, "x2": A}, {}, {"y": A * B}, [2, 3]),
    ("RealDiv", {"x1": A, "x2": B}, {}, {"y": A / B}, [2, 3]),
    ("Relu", {"x": A}, {}, {"y": A.clip(0)}, [2, 3]),
    ("Sigmoid", {"x": A}, {}, {"y": 1 / (1 + np.exp(-A))}, [2, 3]),
    ("SoftmaxV2", {"x": A}, {"axes": [0]}, {"y": SOFTMAX}, [2, 3]),
    ("MatMul", {"x1": A, "x2": A, "bias": B}, {"transpose_x1": True}, {"y": A.T @ A + B}, [3, 3]),
    ("Cast", {"x": A}, {"dst_type": 3}, {"y": i32(A)}, [2, 3]),
    ("Transpose", {"x": A, "perm": i32([1, 0])}, {}, {"y": A.T}, [3, 2]),
    ("TransposeD", {"x": A}, {"perm": [1, 0]}, {"y": A.T}, [3, 2]),
    ("ConcatD", {"x0": A, "x1": A}, {"concat_dim": -1, "N": 2}, {"y": np.hstack([A, A])}, [2, 6]),
    ("SplitD", {"x": A}, {"split_dim": 0, "num_split": 2}, {"y0": A[:1], "y1": A[1:]}, [1, 3]),
    ("ExampleSum", {"x": A, "y0": A, "y1": B}, {}, {"z": A + A + B}, [2, 3]),
    ("Unique", {"x": i32([7, 2, 7])}, {}, {"y": i32([7, 2]), "idx": i32([0, 1, 0])}, [[0, 3]]),
    ("NonZero", {"x": A}, {"transpose": True}, {"y": np.array(A.nonzero())}, [2, [0, 6]]),
    ("Where", {"x": A}, {}, {"y": np.argwhere(A)}, [[0, 6], 2]),
    ("Range", STEPS, {}, {"y": i32([1, 3, 5])}, [[0, -1]]),
    ("Reshape", {"x": A, "shape": i32([3, -1])}, {}, {"y": A.reshape(3, 2)}, None),
]


def inferred(desc):
    """Sizes, a range where there is a -1, or None for an unknown rank."""
    if acl.get_tensor_desc_num_dims(desc) == UNKNOWN_RANK:
        return None
    return [
        ok(acl.get_tensor_desc_dim_range(desc, axis, 2)) if size == -1 else size
        for axis, size in enumerate(dims_of(desc))
    ]


def on_device(npu, array):
    return npu.buffer(upload(npu.malloc(array.nbytes), array), array.nbytes)


def execute(npu, name, arrays, out_descs, attr=0):
    descs = [npu.tensor(array.dtype.name, list(array.shape)) for array in arrays]
    sources = [on_device(npu, array) for array in arrays]
    targets = [npu.buffer(npu.malloc(n), n) for n in map(acl.get_tensor_desc_size, out_descs)]
    status = acl.op.execute_v2(name, descs, sources, out_descs, targets, attr, npu.stream)
    return [acl.get_data_buffer_addr(target) for target in targets], status


def any_shape(arrays):
    return [(array.dtype.name, [-2]) for array in arrays]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_infer_then_execute(npu, case):
    name, inputs, attributes, outputs, expected = case
    arrays, attr = list(inputs.values()), npu.attributes(**attributes)
    npu.build_operators(
        operator(name, any_shape(arrays), any_shape(outputs.values()), **attributes)
    )
    descs = [npu.tensor(x.dtype.name, list(x.shape), key) for key, x in inputs.items()]
    buffers = [npu.buffer(array.ctypes.data, array.nbytes) for array in arrays]
    results = [npu.tensor(y.dtype.name, [-1], key) for key, y in outputs.items()]
    ok(acl.op.infer_shape(name, descs, buffers, len(results), results, attr))
    assert inferred(results[0]) == expected

    results = [
        desc if acl.get_tensor_desc_size(desc) else npu.tensor(y.dtype.name, [100])
        for desc, y in zip(results, outputs.values(), strict=True)
    ]
    pointers = ok(execute(npu, name, arrays, results, attr))
    ok(npu.wait())
    for pointer, desc, y in zip(pointers, results, outputs.values(), strict=True):
        assert dims_of(desc) == list(y.shape)
        np.testing.assert_allclose(download(pointer, y.shape, y.dtype), y, rtol=1e-5)
    npu.close()


def test_every_operator_is_tested_and_documented():
    readme = (ROOT / "README.md").read_text()
    assert {case[0] for case in CASES} | {"OCRDetectionPreHandle"} == set(PROTOTYPES)
    assert [name for name in PROTOTYPES if f"`{name}`" not in readme] == []


@pytest.mark.parametrize(
    ("dims", "layout", "expected"),
    [
        ([720, 10, 3], "NHWC", [480, 480, 3]),
        ([10, 721, 3], "NHWC", [960, 960, 3]),
        ([3, 1440, 10], "NCHW", [3, 960, 960]),
        ([1441, 10, 3], "NHWC", [1920, 1920, 3]),
        ([-1, 10, 3], "NHWC", [[480, 1920], [480, 1920], 3]),
    ],
)
def test_the_detection_size_is_the_nearest(npu, dims, layout, expected):
    results, attr = [npu.tensor("uint8", [-2]) for _ in "abc"], npu.attributes(data_format=layout)
    picture, empty = npu.tensor("uint8", dims), npu.buffer(0, 0)
    ok(acl.op.infer_shape("OCRDetectionPreHandle", [picture], [empty], 3, results, attr))
    assert [inferred(desc) for desc in results] == [expected, [], []]
    assert acl.get_tensor_desc_type(results[1]) == 0


def test_input_ranges_carry_through(npu):
    parts = [npu.tensor("float32", [-1, 3], f"x{n}") for n in range(2)]
    for part in parts:
        ok(acl.set_tensor_shape_range(part, [[1, 8], [3, 3]]))
    result, attr = npu.tensor("float32", [-2], "y"), npu.attributes(concat_dim=0)
    ok(acl.op.infer_shape("ConcatD", parts, [npu.buffer(0, 0)] * 2, 1, [result], attr))
    assert inferred(result) == [[2, 16], 3]


def test_an_exact_shape_runs_asynchronously(npu):
    npu.build_operators(operator("Relu", [("float", [-1, 3])], [("float", [-1, 3])]))
    emulator.hold()
    ok(execute(npu, "Relu", [A], [npu.tensor("float32", [2, 3])]))
    assert acl.rt.stream_query(npu.stream) == (1, 0)


def test_a_guess_that_is_too_small_fails(npu):
    npu.build_operators(operator("Where", any_shape([A]), [("int64", [-2])]))
    assert execute(npu, "Where", [A], [npu.tensor("int64", [2])])[1] == 507018


def test_a_call_must_match_a_model(npu):
    def softmax(x=A, dims=(2, 3), **attributes):
        result = npu.tensor("float32", list(dims))
        return execute(npu, "SoftmaxV2", [x], [result], npu.attributes(**attributes))[1]

    assert softmax() == 100024
    npu.build_operators(operator("SoftmaxV2", [("float", [2, 3])], [("float", [2, 3])]))
    assert execute(npu, "Relu", [A], [npu.tensor("float32", [2, 3])])[1] == 100020
    assert [softmax(x=B), softmax(dims=[6]), softmax(axes=[0])] == [100021, 100022, 100023]
    assert softmax(axes=[-1]) == 0
