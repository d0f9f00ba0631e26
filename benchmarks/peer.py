"""RapidOCR at its fastest: OpenVINO, one single-thread process a core, no orientation model.

Usage: peer.py RESULT IMAGE...
"""

import json
import sys
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import harness  # noqa: F401  # turns the runtimes' telemetry off
from stages.devices.cores import usable_cores


@cache
def engine():
    from rapidocr import EngineType, RapidOCR

    engines = {f"{part}.engine_type": EngineType.OPENVINO for part in ("Det", "Cls", "Rec")}
    tuning = {
        "Global.use_cls": False,
        "Global.log_level": "error",
        "EngineConfig.openvino.inference_num_threads": 1,
        "EngineConfig.openvino.enable_cpu_pinning": False,
    }
    return RapidOCR(params=engines | tuning)


def read(image: str) -> str:
    result = engine()(image)
    pairs = zip(result.txts, result.boxes.tolist(), strict=True) if result.txts else ()
    lines = [{"text": text, "box": box} for text, box in pairs]
    return json.dumps({"type": "frame", "source": image, "lines": lines}) + "\n"


if __name__ == "__main__":
    with Pool(usable_cores()) as pool:
        Path(sys.argv[1]).write_text("".join(pool.imap(read, sys.argv[2:])))
