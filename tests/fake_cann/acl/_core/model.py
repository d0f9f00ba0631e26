"""A loaded model: its tensors, its gears, and the ONNX Runtime session that stands in for it."""

import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import aipp, codes
from .device import Context
from .stream import Mark, Stream
from .tasks import size_of

Shape = tuple[int, ...]

_sessions: weakref.WeakValueDictionary = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Port:
    """An input or output as the client sees it."""

    name: str
    dtype: str
    dims: list[int]  # -1 where geared or ranged
    size: int  # bytes for the largest shape, or 0 if there is none
    format: str = "ND"
    ranges: list[list[int]] | None = None
    graph_name: str = ""
    graph_dtype: str = ""
    aipp: dict | None = None


@dataclass(frozen=True)
class Gear:
    values: Shape  # the geared axes
    selector: bytes  # the same, as the device holds them
    joined: Shape  # every axis of every input, in --input_shape order
    inputs: list[Shape]
    outputs: list[Shape]
    input_sizes: list[int]
    output_sizes: list[int]


class Model:
    """`mode` is "static", "range", or the kind of gears: "dims", "batch" or "image"."""

    noun = "model"

    def __init__(self, number: int, header: dict, graph: bytes, context: Context) -> None:
        self.number, self.context = number, context
        self.mode: str = header["mode"]
        self.inputs = [Port(**port) for port in header["inputs"]]
        self.outputs = [Port(**port) for port in header["outputs"]]
        self.gears = {tuple(gear["values"]): self._gear(**gear) for gear in header["gears"]}
        self.gears_by_dims = {gear.joined: gear for gear in self.gears.values()}
        self.gears_by_selector = {gear.selector: gear for gear in self.gears.values()}
        self.joined_dims: list[int] = header["joined_dims"]
        self.largest = max(self.gears.values(), key=lambda g: sum(g.input_sizes), default=None)
        self.geared = self.mode not in ("static", "range")
        self.all_inputs = self.inputs + ([self._selector()] if self.geared else [])
        self.size = len(graph) + sum(port.size for port in self.inputs + self.outputs)
        self.current_gear: Gear | None = None
        self.asynchronous: bool | None = None
        self.last_run: Mark | None = None
        self.last_gear: Gear | None = None
        self.executing = threading.Lock()
        self.own_stream: Stream | None = None  # where synchronous executions run
        self._session: Any = None
        self._graph, self._digest = graph, header["digest"]
        self._channels_first = header["format"] != "NHWC"
        self._shapes_for: dict[tuple[Shape, ...], list[Shape]] = {}

    def open_session(self) -> Any:
        """Loads of one file share a session, which takes any shape."""
        if self._session is None:
            self._session = _sessions.get(self._digest) or new_session(self._graph)
            _sessions[self._digest] = self._session
        return self._session

    def run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        feed = {}
        for port, array in zip(self.inputs, arrays, strict=True):
            ready = aipp.preprocess(array, port.aipp, self._channels_first) if port.aipp else array
            feed[port.graph_name] = np.asarray(ready, port.graph_dtype, order="C")
        results = self.open_session().run([port.graph_name for port in self.outputs], feed)
        pairs = zip(self.outputs, results, strict=True)
        return [result.astype(port.dtype, copy=False) for port, result in pairs]

    def output_shapes(self, shapes: tuple[Shape, ...]) -> list[Shape]:
        """For a range model while nothing is computed: each shape is run once, on zeros."""
        if shapes not in self._shapes_for:
            zeros = [np.zeros(s, port.dtype) for port, s in zip(self.inputs, shapes, strict=True)]
            self._shapes_for[shapes] = [result.shape for result in self.run(zeros)]
        return self._shapes_for[shapes]

    def _gear(self, values: list, joined: list, inputs: list, outputs: list) -> Gear:
        def sizes(ports: list[Port], shapes: list) -> list[int]:
            return [size_of(port.dtype, shape) for port, shape in zip(ports, shapes, strict=True)]

        return Gear(
            tuple(values),
            np.array(values, np.int32).tobytes(),
            tuple(joined),
            [tuple(shape) for shape in inputs],
            [tuple(shape) for shape in outputs],
            sizes(self.inputs, inputs),
            sizes(self.outputs, outputs),
        )

    def _selector(self) -> Port:
        count = len(self.largest.values)
        return Port(codes.SELECTOR, "int32", [count], 4 * count)


def new_session(graph: bytes) -> Any:
    import onnxruntime  # slow, and not needed while nothing is computed

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # or the largest gear's memory would be kept for good
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
