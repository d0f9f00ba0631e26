"""The command line: which flags exist, and which go together."""

import argparse
import platform
import sys
from pathlib import Path
from typing import NoReturn

from .._core.chips import chip_named
from .._core.settings import Settings
from .errors import AtcError, require

FLAGS = """
    model framework output soc_version singleop input_format input_shape input_shape_range
    dynamic_dims dynamic_batch_size dynamic_image_size insert_op_conf input_fp16_nodes
    output_type out_nodes keep_dtype
    op_select_implmode optypelist_for_implmode op_precision_mode fusion_switch_file
    buffer_optimize op_compiler_cache_mode op_compiler_cache_dir debug_dir op_debug_level
"""
CHOICES = {
    "precision_mode": "force_fp16 force_fp32 allow_fp32_to_fp16 must_keep_origin_dtype "
    "allow_mix_precision",
    "precision_mode_v2": "fp16 origin cube_fp16in_fp32out mixed_float16 mixed_bfloat16",
    "host_env_os": "linux",
    "host_env_cpu": "aarch64 x86_64",
    "log": "debug info warning error null",
    "enable_small_channel": "0 1",
    "mode": "0",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AtcError(message)


def main(arguments: list[str]) -> int:
    print("ATC start working now, please wait for a moment.")
    try:
        for path, data in _convert(_parse(arguments), Settings.from_environment()).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except (AtcError, OSError) as error:
        print("ATC run failed, Please check the detail log, Try 'atc --help' for more information")
        print(error, file=sys.stderr)
        return 255
    print("ATC run success, welcome to the next use.")
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="atc", allow_abbrev=False)
    for name in FLAGS.split():
        parser.add_argument(f"--{name}", required=name in ("output", "soc_version"))
    for name, choices in CHOICES.items():
        parser.add_argument(f"--{name}", choices=choices.split())
    parser.set_defaults(host_env_os="linux", host_env_cpu=platform.machine())
    flags = parser.parse_args(arguments)
    try:
        flags.chip = chip_named(flags.soc_version)
    except ValueError as error:
        raise AtcError(f"--soc_version: {error}") from error
    both = flags.precision_mode and flags.precision_mode_v2
    require(not both, "--precision_mode and --precision_mode_v2 exclude each other")
    require(not flags.keep_dtype or Path(flags.keep_dtype).is_file(), "--keep_dtype is no file")
    return flags


def _convert(flags: argparse.Namespace, settings: Settings) -> dict[Path, bytes]:
    stamp = {"soc": flags.soc_version, "version": settings.version}
    if flags.singleop:
        require(not (flags.model or flags.framework), "--singleop excludes --model and --framework")
        from .singleop import convert_operators

        return convert_operators(Path(flags.singleop), Path(flags.output), stamp)
    require(flags.model, "--model is required", "E10004")
    require(flags.framework == "5", "--framework must be 5, for ONNX", "E10007")
    from .convert import convert_model  # importing onnx is slow

    return convert_model(flags, settings, stamp)
