"""The ways of reading images that `stills.py` compares, each run as `contestants.py NAME`.

For each JSON list of paths on standard input, it prints the seconds taken and the frame records.
Each contestant imports only what it needs, as the process's memory is measured.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COMMAND
from streamocr.stages.devices.cores import usable_cores

CALLERS = 2 * usable_cores()

# The peer's own weights, so that both run the same models.
os.environ.setdefault("STREAMOCR_MODELS", str(Path(find_spec("rapidocr").origin).parent / "models"))


@contextmanager
def command():
    def read(paths):
        output = subprocess.check_output([COMMAND, "run", *paths])
        return list(map(json.loads, output.splitlines()))

    yield read


@contextmanager
def library(way):
    from streamocr import Pipeline
    from streamocr.pipeline.records import to_json

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        ocr = runner.run(stack.enter_async_context(Pipeline()))
        try:
            yield lambda paths: [json.loads(to_json(it)) for it in runner.run(way(ocr, paths))]
        finally:
            runner.run(stack.aclose())


async def by_read(ocr, paths):
    turns = asyncio.Semaphore(CALLERS)

    async def read(path):
        async with turns:
            return await ocr.read(path)

    return await asyncio.gather(*map(read, paths))


async def by_stream(ocr, paths):
    async with ocr.stream(paths) as records:
        return [record async for record in records]


@contextmanager
def http():
    from service_harness import serving

    def read(path):
        answer = service.send_file("/v1/ocr", Path(path).read_bytes())
        return answer.raise_for_status().json() | {"source": path}

    with (
        TemporaryDirectory() as folder,
        serving(Path(folder)) as service,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        yield lambda paths: list(pool.map(read, paths))


@cache
def rapidocr(tuned: bool):
    """At its fastest it runs on OpenVINO, one thread a process, with no orientation model."""
    from rapidocr import EngineType, RapidOCR

    engines = {f"{part}.engine_type": EngineType.OPENVINO for part in ("Det", "Cls", "Rec")}
    tuning = engines | {
        "Global.use_cls": False,
        "EngineConfig.openvino.inference_num_threads": 1,
        "EngineConfig.openvino.enable_cpu_pinning": False,
    }
    return RapidOCR(params={"Global.log_level": "error"} | (tuning if tuned else {}))


def by_rapidocr(tuned: bool, path: str) -> dict:
    result = rapidocr(tuned)(path)
    pairs = zip(result.txts, result.boxes.tolist(), strict=True) if result.txts else ()
    return {"type": "frame", "source": path, "lines": [{"text": t, "box": b} for t, b in pairs]}


@contextmanager
def peer(tuned: bool):
    with Pool(usable_cores() if tuned else 1, rapidocr, [tuned]) as pool:
        yield lambda paths: list(pool.imap(partial(by_rapidocr, tuned), paths))


CONTESTANTS = {
    "cli": command,
    "read": partial(library, by_read),
    "stream": partial(library, by_stream),
    "http": http,
    "peer-tuned": partial(peer, tuned=True),
    "peer-default": partial(peer, tuned=False),
}

if __name__ == "__main__":
    with CONTESTANTS[sys.argv[1]]() as read_all:
        for request in sys.stdin:
            began = time.perf_counter()
            frames = read_all(json.loads(request))
            print(json.dumps([time.perf_counter() - began, frames]), flush=True)
