"""The form of an OCR model that runs best on a CPU, made once and kept in the cache."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import openvino as ov

from streamocr.stages.devices.openvino import graphs
from streamocr.stages.devices.openvino.quantise import quantised
from streamocr.stages.devices.openvino.tuning import tuned
from streamocr.stages.errors import ModelError
from streamocr.stages.models import calibration
from streamocr.stages.models.cache import cached, fingerprint, seal_of
from streamocr.stages.models.model import Model
from streamocr.stages.shapes.tensors import Array

RECIPE = 3  # raise it whenever tuning, quantising or the calibration pictures change
LEAST_AGREEMENT = 0.97
SURE = 0.9

log = logging.getLogger("streamocr")


def converted(model: Model, precision: str, cache: Path, threads: int) -> Model:
    """With `precision` auto, that is int8 if it passes its check, and else fp32."""
    try:
        # By content, so that a copy of a model in another folder is not quantised again.
        key = fingerprint((RECIPE, ov.get_version()), seal_of(model.path))
        path = cache / f"{model.name}-{precision}-{key}.xml"
        cached(
            [path, path.with_suffix(".bin")],
            lambda: _saved(_made(model, precision, threads), cache),
        )
    except (OSError, RuntimeError) as error:
        raise ModelError(f"cannot convert {model.path} in {cache}: {error}") from error
    return replace(model, path=path)


def _made(model: Model, precision: str, threads: int) -> graphs.Graph:
    floats = tuned(graphs.read(model.path))
    if precision == "fp32" or (precision == "auto" and not calibration.suits(model.alphabet)):
        return floats
    try:
        return _checked_int8(model, floats, threads)
    except (ModelError, RuntimeError) as error:
        if precision == "int8":
            raise ModelError(f"{error}; set precision to auto or fp32") from error
        log.warning("%s, so the %s runs in fp32", error, model.name)
        return floats


def _checked_int8(model: Model, floats: graphs.Graph, threads: int) -> graphs.Graph:
    log.info("quantising the %s; this is done once", model.name)
    compile_graph = partial(graphs.compiled, ov.Core(), threads=threads)
    lessons, exam = calibration.batches(model.name)
    integers = quantised(floats, _reported(lessons, model.name), compile_graph)
    share = agreement(compile_graph(floats).infer, compile_graph(integers).infer, exam)
    verdict = f"the int8 {model.name} agrees with fp32 on {share:.1%} of the test text"
    if share < LEAST_AGREEMENT:
        raise ModelError(f"{verdict}, which is too little")
    log.info("%s", verdict)
    return integers


def _reported(batches: Sequence[Array], name: str) -> Iterator[Array]:
    for done, batch in enumerate(batches, 1):
        yield batch
        if done in (len(batches) // 2, len(batches)):
            log.info("calibrating the %s: %d%%", name, 100 * done // len(batches))


def agreement(
    reference: Callable[[Array], Any], other: Callable[[Array], Any], batches: Sequence[Array]
) -> float:
    """How often `other` agrees where `reference` is sure, over text pixels or characters."""
    same = counted = 0
    for batch in batches:
        expected, got = reference(batch), other(batch)
        name = "kernel" if expected["score"].ndim == 4 else "classes"
        score = expected["score"]
        sure = (score > SURE) | ((name == "kernel") & (score < 1 - SURE))
        judged = sure & ((expected[name] != 0) | (got[name] != 0))
        same += int(np.sum(judged & (expected[name] == got[name])))
        counted += int(np.sum(judged))
    return same / max(counted, 1)


def _saved(graph: graphs.Graph, scratch: Path) -> list[bytes]:
    with TemporaryDirectory(dir=scratch) as folder:
        ov.save_model(graph, draft := Path(folder, "draft.xml"), compress_to_fp16=False)
        return [draft.read_bytes(), draft.with_suffix(".bin").read_bytes()]
