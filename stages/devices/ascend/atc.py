"""From ONNX, or from an operator's description, to an `.om` file. Results are cached by chip."""

import json
import logging
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from streamocr.stages.devices.processes import spawn
from streamocr.stages.devices.protocol import DeviceOptions, Precision
from streamocr.stages.errors import ConfigError, ModelError
from streamocr.stages.models.cache import (
    cached,
    fingerprint,
    is_intact,
    publish,
    publish_sealed,
    seal_of,
)
from streamocr.stages.models.model import AVERAGES, Model, Operator, kind_of
from streamocr.stages.shapes.profiles import MOST_GEARS
from streamocr.stages.shapes.tensors import Signature, TensorSpec, spelled

ONNX = 5
JSON_TYPES = {"float32": "float", "float64": "double"}
LINES_OF_COMPLAINT = 12

log = logging.getLogger("streamocr")


@dataclass(frozen=True)
class _Conversion:
    """ATC names its own file, so each conversion has a folder to itself."""

    name: str
    flags: Sequence[str]
    folder: Path
    stem: str = ""

    def command(self, folder: Path) -> list[str]:
        return ["atc", *self.flags, f"--output={folder / self.stem}"]

    def result(self) -> Path | None:
        """One that the user has put there has no seal, and is taken on trust."""
        made = min(self.folder.glob("*.om"), default=None)
        if made and seal_of(made).exists() and not is_intact([made]):
            log.warning("the %s is damaged in the cache, and is made again", self.name)
            made.unlink()
            seal_of(made).unlink()
            return None
        return made


def converted(
    models: Sequence[Model], chip: str, options: DeviceOptions, cache: Path
) -> list[Model]:
    conversions = {
        index: _conversion(model, chip, options.precision, cache)
        for index, model in enumerate(models)
        if not model.is_converted
    }
    paths = {index: each.result() for index, each in conversions.items()}
    missing = {index: conversions[index] for index, path in paths.items() if not path}
    if missing and not shutil.which("atc"):
        raise ModelError(_instructions(list(missing.values()), chip))
    for index, conversion in missing.items():
        _run(conversion, chip, options.python)
        paths[index] = conversion.result()
    return [replace(it, path=paths.get(index) or it.path) for index, it in enumerate(models)]


def _conversion(model: Model, chip: str, precision: Precision, cache: Path) -> _Conversion:
    flags = [f"--soc_version={chip}"] + ["--precision_mode_v2=origin"] * (precision == "fp32")
    if model.operator:
        described = _operator_json(model.operator, model.signature)
        name = f"{model.operator.type}-{fingerprint((described, flags))}"
        publish(source := cache / "graphs" / f"{name}.json", described)
        flags = [f"--singleop={source}", *flags]
        return _Conversion(model.name, flags, cache / "ascend" / chip / "operators" / name)
    flags += _shape_flags(model)
    # A model with ranges is tied to the host's processor as well as to the chip.
    name = f"{model.name}-{fingerprint((flags, platform.machine()), model.path, *model.weights)}"
    flags = [f"--model={model.path.absolute()}", f"--framework={ONNX}", *flags]
    if precision != "fp32":
        flags += _averages_kept(model, cache / "graphs" / f"{name}.keep")
    return _Conversion(model.name, flags, cache / "ascend" / chip / name, stem="model")


def _averages_kept(model: Model, listing: Path) -> list[str]:
    def listed() -> list[bytes]:
        from streamocr.stages.models.graph import load  # onnx is slow to import

        nodes = load(model.path, weights=False).graph.node
        names = (node.name for node in nodes if node.op_type in AVERAGES and node.name)
        return ["".join(f"{name}\n" for name in names).encode()]

    cached([listing], listed)
    return [f"--keep_dtype={listing}"] if listing.stat().st_size else []


def _shape_flags(model: Model) -> list[str]:
    inputs, gears = model.signature
    if len(gears) > MOST_GEARS:
        raise ModelError(f"the {model.name} has {len(gears)} gears; Ascend takes {MOST_GEARS}")
    if gears:  # an axis that is the same in all of them is fixed
        inputs = Signature.geared({name: spec.dtype for name, spec in inputs.items()}, gears).inputs
    if len(gears) < 2:  # ranges; or one gear, which must be a static model
        return [f"--input_shape={spelled({name: spec.axes for name, spec in inputs.items()})}"]
    dims = {name: [axis.dim for axis in spec.axes] for name, spec in inputs.items()}
    geared = [(name, at) for name in dims for at, dim in enumerate(dims[name]) if dim == -1]
    profiles = ";".join(",".join(str(gear[name][at]) for name, at in geared) for gear in gears)
    return ["--input_format=ND", f"--input_shape={spelled(dims)}", f"--dynamic_dims={profiles}"]


def _operator_json(operator: Operator, signature: Signature) -> bytes:
    def tensor(name: str, dtype: str, **shape: object) -> dict[str, object]:
        return {"name": name, "format": "ND", "type": JSON_TYPES.get(dtype, dtype), **shape}

    def given(name: str, spec: TensorSpec) -> dict[str, object]:
        dims = [axis.dim for axis in spec.axes]
        ranges = {"shape_range": [[axis.low, axis.high or -1] for axis in spec.axes]}
        return tensor(name, spec.dtype, shape=dims, **ranges if -1 in dims else {})

    description = {
        "op": operator.type,
        "input_desc": [given(name, spec) for name, spec in signature.inputs.items()],
        "output_desc": [tensor(name, it, shape=[-2]) for name, it in operator.outputs.items()],
        "attr": [
            {"name": name, "type": kind_of(value), "value": value}
            for name, value in operator.attributes.items()
        ],
    }
    return json.dumps([description], indent=2).encode()


def _instructions(missing: Sequence[_Conversion], chip: str) -> str:
    for conversion in missing:
        conversion.folder.mkdir(parents=True, exist_ok=True)
    lines = (
        f"The models must be converted for {chip}, and CANN's `atc` is not on the PATH.",
        "Run these where it is, and leave the results where they say:",
        *(shlex.join(conversion.command(conversion.folder)) for conversion in missing),
    )
    return "\n".join(lines)


def _environment(python: Path | None) -> dict[str, str]:
    """ATC runs the `python3` on its PATH. Ours has NumPy 2, which CANN up to 8.2 cannot use."""
    folders = os.get_exec_path()
    if sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir():
        folders = [it for it in folders if Path(it).resolve() != Path(sys.prefix, "bin").resolve()]
    if python:
        if not python.is_file():
            raise ConfigError(f"ascend.python: there is no program {python}")
        folders.insert(0, str(python.absolute().parent))
    kept = {key: it for key, it in os.environ.items() if key not in ("VIRTUAL_ENV", "PYTHONHOME")}
    return kept | {"PATH": os.pathsep.join(folders)}


def _run(conversion: _Conversion, chip: str, python: Path | None) -> None:
    """In a scratch folder: ATC litters, and no other process may see half a file."""
    log.info("converting the %s for %s with atc; this is done once", conversion.name, chip)
    with TemporaryDirectory(prefix="streamocr-atc-") as scratch:
        process = spawn(
            conversion.command(Path(scratch)),
            executable=shutil.which("atc"),
            env=_environment(python),
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        try:
            complaint = process.communicate()[0].strip().splitlines()[-LINES_OF_COMPLAINT:]
        finally:
            process.kill()
        made = min(Path(scratch).glob("*.om"), default=None)
        if process.returncode or not made:
            command = shlex.join(conversion.command(conversion.folder))
            is_pythons = re.search("numpy|ModuleNotFound", "".join(complaint), re.IGNORECASE)
            advice = ["Set ascend.python to the Python that CANN was installed for."] * bool(
                is_pythons
            )
            raise ModelError("\n".join(["this conversion failed:", command, *complaint, *advice]))
        publish_sealed([conversion.folder / made.name], [made.read_bytes()])
