"""Joins a Ray cluster, or starts one that stays within this machine."""

import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from streamocr.stages.devices.cores import usable_cores
from streamocr.stages.errors import SetupError

LOCAL = "local"
KNOCK_SECONDS = 10
QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def connected(address: str = LOCAL) -> Iterator[None]:
    """In place of `ray.init`. Enter it on the main thread, and before importing Ray."""
    if not find_spec("ray"):
        raise SetupError("Ray is not installed; install streamocr's `ray` extra")
    with patch.dict(os.environ, _environment(address)):
        import ray

        try:
            _connect(address)
            yield
        finally:
            ray.shutdown()


def _environment(address: str) -> dict[str, str]:
    """Ray reads some of it on import, and its processes inherit it."""
    anywhere = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system: Ray does not find its address by routing to a public name server. A new
        # cluster then keeps to loopback, and a driver that joins one takes its node's address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # Whoever reaches a cluster can run code on it, and other users reach loopback.
    local = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    return anywhere | local if address == LOCAL else anywhere


def _connect(address: str) -> None:
    import ray

    try:
        if address == LOCAL:
            _start_local()
        else:
            _knock(address)
            ray.init(address, **QUIET)
    except Exception as error:
        raise SetupError(f"cannot use the Ray cluster '{address}': {error}") from error


def _knock(address: str) -> None:
    """Ray would try a wrong address for many minutes, deaf to Ctrl-C."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), KNOCK_SECONDS).close()


def _start_local() -> None:
    import ray

    if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise SetupError("Ray was imported first, and would not keep to loopback")
    # With the dashboard and the usage statistics both off, Ray still starts the dashboard's
    # process, which asks three clouds' metadata addresses where it is. No option prevents that.
    # Looking for TPUs would ask one of them too.
    with _without_dashboard(ray._private.node.Node):
        resources = {"num_cpus": usable_cores(), "resources": {"TPU": 0}}
        ray.init(LOCAL, include_dashboard=False, **resources, **QUIET)


@contextmanager
def _without_dashboard(node: type) -> Iterator[None]:
    """The patch is of a private method, so it must prove that it still works."""
    unfit = SetupError("this version of Ray cannot be kept to this machine; install ray==2.61.*")
    is_starting = True

    def refuse_dashboard(event: str, arguments: tuple[Any, ...]) -> None:
        if is_starting and event == "subprocess.Popen" and "dashboard.py" in str(arguments[1]):
            raise unfit

    if not hasattr(node, "start_api_server"):
        raise unfit
    sys.addaudithook(refuse_dashboard)
    try:
        with patch.object(node, "start_api_server") as skipped:
            yield
    finally:
        is_starting = False
    if not skipped.called:
        raise unfit
