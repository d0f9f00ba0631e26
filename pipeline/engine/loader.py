"""Scopes that most runs never need, each opened when a source first asks for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from streamocr.pipeline.engine.plan import Planned
from streamocr.pipeline.engine.scope import Scope, Scopes
from streamocr.pipeline.engine.threads import Threads
from streamocr.stages.errors import ModelError, SetupError

RETRY_AFTER = 30.0  # seconds; a folder of a thousand files must not ask the hub a thousand times


@dataclass
class _Attempt:
    ended: anyio.Event = field(default_factory=anyio.Event)
    failure: str | None = None
    retry_at: float = math.inf


class Loader:
    """Each opens in a task of `tasks`, so a source that is cancelled costs the others nothing."""

    def __init__(self, scopes: Scopes, threads: Threads, tasks: TaskGroup) -> None:
        self._scopes, self._threads, self._tasks = scopes, threads, tasks
        self._attempts: dict[str, _Attempt] = {}

    async def scope(self, name: str, plan: Callable[[], Planned]) -> Scope[Any, Any]:
        """Raises `ModelError` if it cannot be opened. The other scopes go on."""
        if name not in self._scopes:
            attempt = self._attempts.get(name)
            if not attempt or anyio.current_time() >= attempt.retry_at:
                attempt = self._attempts[name] = self._begin(name, plan)
            await attempt.ended.wait()
            if attempt.failure is not None:
                raise ModelError(attempt.failure)
        if name not in self._scopes:
            raise SetupError("the pipeline is closed")
        return self._scopes[name]

    def _begin(self, name: str, plan: Callable[[], Planned]) -> _Attempt:
        if self._tasks.cancel_scope.cancel_called:
            raise SetupError("the pipeline is closed")
        self._tasks.start_soon(self._open, name, plan, attempt := _Attempt())
        return attempt

    async def _open(self, name: str, plan: Callable[[], Planned], attempt: _Attempt) -> None:
        try:
            task, model = await self._threads.run(plan)
            self._scopes.start(name, await self._scopes.open(task, model))
        except Exception as error:
            attempt.failure, attempt.retry_at = str(error), anyio.current_time() + RETRY_AFTER
        finally:
            attempt.ended.set()
