"""The commands, their flags and their exit statuses."""

import io
import signal
import sys
from collections.abc import Coroutine, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

import anyio
import cv2
import typer

from pipeline import DeviceLostError, Pipeline, SetupError
from pipeline.cli.display import complain
from pipeline.cli.running import RunOptions, configured_inputs, run_inputs
from pipeline.cli.setup import copy_models, diagnose, warm_up
from pipeline.config import assignment, merge
from pipeline.sinks.files import check_outputs
from stages.models.find import find_models
from stages.models.model import ModelFiles

T = TypeVar("T")

app = typer.Typer(
    help="Turn video, images and PDFs into text with boxes and times.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Config = Annotated[
    str | None,
    _option(metavar="NAME|FILE", help="A YAML file, or a preset: subtitles, slides, camera, ..."),
]
Set = Annotated[
    list[str] | None, _option("--set", metavar="KEY=VALUE", help="Any setting, as video.sweep=2.")
]
Models = Annotated[
    str | None, _option(metavar="NAME|DIR", help="tiny, small (the default), medium, or a folder.")
]
DeviceName = Annotated[str | None, _option(metavar="NAME", help="auto or cpu.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"streamocr {version('streamocr')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    cv2.setNumThreads(1)  # the stages already use every core


@app.command()
def run(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="Images, PDFs, videos, folders, patterns, or - for standard input.",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        _option("--output", "-o", metavar="FILE", help="Write .jsonl, .txt, .srt or .vtt."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the output file.")
    ] = False,
    config: Config = None,
    set_: Set = None,
    models: Models = None,
    device: DeviceName = None,
    roi: Annotated[
        list[str] | None, _option(metavar="X,Y,W,H", help="Read only here: pixels or fractions.")
    ] = None,
    start: Annotated[
        str | None, _option(metavar="TIME", help="Read video from 90 or 1:30.")
    ] = None,
    end: Annotated[str | None, _option(metavar="TIME", help="Read video up to this time.")] = None,
    fps: Annotated[
        float | None,
        _option(metavar="RATE", help="Also give a video's frame records at this rate."),
    ] = None,
    updates: Annotated[
        bool, typer.Option("--updates", help="Add open and checkpoint records to JSON Lines.")
    ] = False,
    stats: Annotated[bool, typer.Option("--stats", help="Show where the time went.")] = False,
) -> None:
    """Read the inputs. A terminal gets text, and a pipe gets JSON Lines."""
    video = None if fps is None else {"frame_rate": fps}
    extent = {"roi": roi, "start": start, "end": end}
    ocr = _pipeline(
        config, set_, models=models, device=device, outputs=output, video=video, **extent
    )
    check_outputs(ocr.settings.outputs, overwrite)
    flagged = {key for key, value in extent.items() if value is not None}
    with configured_inputs(inputs, ocr.settings, flagged) as groups:
        _fetch_models(ocr)
        status = _on_loop(run_inputs(ocr, groups, RunOptions(overwrite, updates, stats)))
    raise typer.Exit(status)


@app.command()
def prepare(
    config: Config = None,
    set_: Set = None,
    models: Models = None,
    device: DeviceName = None,
    to: Annotated[
        Path | None, _option(metavar="DIR", help="Also copy the models here, for --models DIR.")
    ] = None,
) -> None:
    """Download, convert and compile the models ahead of time."""
    ocr = _pipeline(config, set_, models=models, device=device)
    files = _fetch_models(ocr)
    _on_loop(warm_up(ocr))
    print(f"Ready. The compiled models are in {ocr.settings.cache_dir}")
    if to:
        copy_models(files, to, ocr.settings.language)
        print(f"Copied the models. Use them with --models {to}")


@app.command()
def doctor(
    config: Config = None, set_: Set = None, models: Models = None, device: DeviceName = None
) -> None:
    """Show devices, versions, models and gears, and what is missing."""
    healthy = _on_loop(diagnose(_pipeline(config, set_, models=models, device=device)))
    raise typer.Exit(0 if healthy else 2)


def _pipeline(config: str | None, assignments: Sequence[str] | None, **flags: Any) -> Pipeline:
    given = {key: value for key, value in flags.items() if value is not None}
    return Pipeline(config, **merge(*map(assignment, assignments or ()), given))


def _fetch_models(ocr: Pipeline) -> ModelFiles:
    """On the main thread, where Ctrl-C ends a download at once."""
    return find_models(ocr.settings.models, ocr.settings.language)


def _on_loop(work: Coroutine[Any, Any, T]) -> T:
    return anyio.run(lambda: work, backend_options={"use_uvloop": sys.platform != "win32"})


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanup runs
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (SetupError, DeviceLostError, OSError) as error:
        complain(*str(error).splitlines())
        sys.exit(2)
