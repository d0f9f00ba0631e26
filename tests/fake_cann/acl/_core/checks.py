"""Every misuse that the emulator notices, and the two ways of answering one."""

import sys
from enum import StrEnum
from typing import NamedTuple

PRINTED_AT_MOST = 20


class Check(StrEnum):
    ARGUMENT_TYPE = "argument-type"
    BAD_ARGUMENT = "bad-argument"
    BAD_HANDLE = "bad-handle"
    NOT_INITIALIZED = "not-initialized"
    FORKED_CHILD = "forked-child"
    FORK_DURING_COPY = "fork-during-copy"
    NO_CONTEXT = "no-context"
    DEFAULT_CONTEXT = "default-context"
    WRONG_CONTEXT = "wrong-context"
    TEARDOWN_ORDER = "teardown-order"
    DESTROYED_IN_USE = "destroyed-in-use"
    FAILURE_MODE_TWICE = "failure-mode-twice"
    EVENT_KIND = "event-kind"
    EVENT_RERECORDED = "event-rerecorded"
    EVENT_TIMING = "event-timing"
    DEPRECATED_CALL = "deprecated-call"
    SUBSCRIPTION = "subscription"
    CALL_IN_CALLBACK = "call-in-callback"
    BAD_FREE = "bad-free"
    USE_AFTER_FREE = "use-after-free"
    OUT_OF_BOUNDS = "out-of-bounds"
    WRONG_MEMORY = "wrong-memory"
    COPY_KIND = "copy-kind"
    UNALIGNED = "unaligned"
    UNPADDED = "unpadded"
    DATA_RACE = "data-race"
    SOURCE_CHANGED = "source-changed"
    DANGLING_POINTER = "dangling-pointer"
    STRIDED_ARRAY = "strided-array"
    MODEL_SHARED = "model-shared"
    MIXED_EXECUTION = "mixed-execution"
    BUFFER_COUNT = "buffer-count"
    SHORT_BUFFER = "short-buffer"
    OVERRUN = "overrun"
    WRONG_SETTER = "wrong-setter"
    NOT_A_GEAR = "not-a-gear"
    NO_GEAR_SET = "no-gear-set"
    NOT_THE_SELECTOR = "not-the-selector"
    SELECTOR_CHANGED = "selector-changed"
    SELECTOR_OVERWRITTEN = "selector-overwritten"
    MIXED_GEARS = "mixed-gears"
    OUT_OF_RANGE = "out-of-range"
    BORROWED_DESCRIPTION = "borrowed-description"
    TENSOR_NAMES = "tensor-names"
    OPERATOR_ARGUMENTS = "operator-arguments"
    OPERATOR_STREAM_SHARED = "operator-stream-shared"


class Violation(NamedTuple):
    check: str
    message: str


class AclError(Exception):
    """Becomes a return code. Alone it is bad luck, such as a timeout, and not a misuse."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


violations: list[Violation] = []


def flag(check: Check, message: str) -> None:
    """Notes a misuse about which hardware is silent. The caller goes on and reproduces it."""
    violations.append(Violation(check.value, message))
    if len(violations) <= PRINTED_AT_MOST:
        print(f"fake_cann: {check}: {message}", file=sys.stderr)


def refusal(check: Check, code: int, message: str) -> AclError:
    """Notes a misuse, and gives the error to raise for it."""
    flag(check, message)
    return AclError(code, message)
