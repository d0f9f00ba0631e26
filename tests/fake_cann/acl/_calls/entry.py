"""What every pyACL call does on the way in and out."""

import functools
import inspect
import math
import time
from collections.abc import Callable
from types import ModuleType

from .._core import codes
from .._core.checks import AclError, Check, flag, refusal
from .._core.machine import machine

_STATUS = object()
FAULTS_COUNTED_ELSEWHERE = {"init", "execute"}


def call(*on_failure: object, bare: object = _STATUS, needs_init: bool = True) -> Callable:
    """Makes a pyACL call of a function that returns its values and raises `AclError`.

    By default the status is appended: `on_failure` gives the values that stand before it when
    the call fails, and so their number. A call without a status returns `bare` when it fails.
    Arguments are positional, and of exactly the annotated types.
    """

    def decorate(function: Callable) -> Callable:
        name, signature = function.__name__, inspect.signature(function)
        usual_types = tuple(parameter.annotation for parameter in signature.parameters.values())

        @functools.wraps(function)
        def entry(*arguments: object, **keywords: object) -> object:
            if keywords or tuple(map(type, arguments)) != usual_types:
                _check_types(name, signature, arguments, keywords)
            try:
                _admit(name, needs_init)
                result = function(*arguments)
            except AclError as error:
                machine.thread.message = f"{name}: {error} (error {error.code})"
                if bare is not _STATUS:
                    return bare
                return (*on_failure, error.code) if on_failure else error.code
            if bare is not _STATUS:
                return result
            if not on_failure:
                return 0
            return (result, 0) if len(on_failure) == 1 else (*result, 0)

        entry.is_call = True
        return entry

    return decorate


def calls_in(*modules: ModuleType) -> dict[str, Callable]:
    members = (member for module in modules for member in vars(module).items())
    return {name: member for name, member in members if hasattr(member, "is_call")}


def require(condition: object, message: str, code: int = codes.INVALID_PARAM) -> None:
    if not condition:
        raise refusal(Check.BAD_ARGUMENT, code, message)


def ints(values: object) -> tuple[int, ...]:
    if type(values) is not list or not {*map(type, values)} <= {int}:
        raise wrong_type(f"{values!r} must be a list of built-in ints")
    return tuple(values)


def wrong_type(message: str) -> TypeError:
    flag(Check.ARGUMENT_TYPE, message)
    return TypeError(message)


def seconds_of(timeout_ms: int, code: int = codes.RT_PARAM_INVALID) -> float:
    require(timeout_ms > 0 or timeout_ms == -1, "a timeout is above 0, or -1", code)
    return math.inf if timeout_ms == -1 else timeout_ms / 1000


def flag_in_callback(action: str) -> None:
    if machine.thread.in_callback:
        flag(Check.CALL_IN_CALLBACK, f"a callback must not {action}")


def refuse_in_callback(action: str) -> None:
    if machine.thread.in_callback:
        message = f"a callback must not {action}: it can deadlock"
        raise refusal(Check.CALL_IN_CALLBACK, codes.RT_PARAM_INVALID, message)


def _admit(name: str, needs_init: bool) -> None:
    if machine.forked:
        raise refusal(Check.FORKED_CHILD, codes.RT_DRV_INTERNAL_ERROR, f"{name} in a forked child")
    if needs_init and not machine.initialized:
        raise refusal(Check.NOT_INITIALIZED, codes.UNINITIALIZE, f"{name} outside init..finalize")
    if machine.faults.from_settings or machine.faults.injected:
        _suffer_fault(name)


def _suffer_fault(name: str) -> None:
    if name in FAULTS_COUNTED_ELSEWHERE:
        return
    context = machine.thread.context
    fault = machine.faults.draw(name, context.device.number if context else None)
    if fault and fault.code:
        raise AclError(fault.code, f"injected fault in {name}")
    if fault:
        time.sleep(min(fault.hang_seconds, 1e6))


def _check_types(name: str, signature: inspect.Signature, arguments: tuple, keywords: dict) -> None:
    if keywords:
        raise wrong_type(f"{name} takes no keyword arguments")
    try:
        bound = signature.bind(*arguments)
    except TypeError as error:
        raise wrong_type(f"{name}: {error}") from None
    for parameter, value in bound.arguments.items():
        expected = signature.parameters[parameter].annotation
        if not (type(value) is int if expected is int else isinstance(value, expected)):
            raise wrong_type(f"{name}: {parameter} cannot be a {type(value).__name__}")
