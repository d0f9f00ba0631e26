"""The commands and their flags. Each imports what it needs, so that `--help` is quick."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import streamocr
from streamocr.pipeline.cli.options import (
    Config,
    DeviceName,
    Language,
    Models,
    Outputs,
    Overwrite,
    Set,
    on_loop,
    option,
    pipeline_for,
)
from streamocr.pipeline.cli.process import PIPE_CLOSED, importing, without_passwords
from streamocr.pipeline.cli.serving import serve
from streamocr.pipeline.cli.stored import export, search


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`; Typer's status would mean a failed input
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(PIPE_CLOSED) from None
        except Exception as error:
            if hasattr(error, "message"):  # a usage error, whose class Typer keeps private
                error.message = without_passwords(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Turn video, images and PDFs into text with boxes and times.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"streamocr {streamocr.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="Images, PDFs, videos, folders, patterns, stream URLs, or - for standard input.",
            show_default=False,
        ),
    ] = None,
    output: Outputs = None,
    overlay: Annotated[
        Path | None, option(metavar="DIR", help="Also save pictures with the boxes drawn on.")
    ] = None,
    overwrite: Overwrite = False,
    retry: Annotated[bool, option("--retry", help="Read a store's failed files again.")] = False,
    config: Config = None,
    set_: Set = None,
    models: Models = None,
    language: Language = None,
    device: DeviceName = None,
    roi: Annotated[
        list[str] | None, option(metavar="X,Y,W,H", help="Read only here: pixels or fractions.")
    ] = None,
    ignore: Annotated[
        list[str] | None, option(metavar="X,Y,W,H", help="Leave out text here, such as a logo.")
    ] = None,
    pages: Annotated[
        str | None, option(metavar="RANGES", help="Read only these pages, as 1-3,7,10-.")
    ] = None,
    start: Annotated[str | None, option(metavar="TIME", help="Read video from 90 or 1:30.")] = None,
    end: Annotated[str | None, option(metavar="TIME", help="Read video up to this time.")] = None,
    fps: Annotated[
        float | None,
        option(metavar="RATE", help="Also give a video's frame records at this rate."),
    ] = None,
    words: Annotated[bool, option("--words", help="Give each word's box too.")] = False,
    updates: Annotated[
        bool, option("--updates", help="Add open and checkpoint records to JSON Lines.")
    ] = False,
    stats: Annotated[bool, option("--stats", help="Show where the time went.")] = False,
    ray: Annotated[
        str | None, option(metavar="local|ADDRESS", help="Spread the files over a Ray cluster.")
    ] = None,
    ray_workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="So many workers, not all that fit.")
    ] = None,
) -> None:
    """Read the inputs. A terminal gets text, and a pipe gets JSON Lines."""
    with importing():
        from streamocr.pipeline.cli.display import show_log
        from streamocr.pipeline.cli.planning import RunOptions, planned
        from streamocr.pipeline.cli.running import on_ray, run_inputs
        from streamocr.pipeline.engine.plan import ocr_files

    show_log()
    video = None if fps is None else {"frame_rate": fps}
    extent = {
        "roi": roi,
        "ignore": ignore,
        "pages": pages,
        "start": start,
        "end": end,
        "words": words or None,
        "language": language,
    }
    ocr = pipeline_for(
        config, set_, models=models, device=device, outputs=output, video=video, **extent
    )
    flagged = {key for key, value in extent.items() if value is not None}
    options = RunOptions(overlay, overwrite, updates, stats, retry)
    with planned(inputs, ocr.settings, flagged, options) as plan:
        ocr_files(ocr.settings)  # on this thread, where Ctrl-C ends a download at once
        with on_ray(ray, ray_workers, ocr, plan) if ray else nullcontext(ocr) as reader:
            status = on_loop(run_inputs(reader, plan, options))
    raise typer.Exit(status)


app.command()(serve)
app.command()(search)
app.command()(export)


@app.command()
def prepare(
    config: Config = None,
    set_: Set = None,
    models: Models = None,
    language: Language = None,
    device: DeviceName = None,
    to: Annotated[
        Path | None, option(metavar="DIR", help="Also copy the models here, for --models DIR.")
    ] = None,
) -> None:
    """Download, convert and compile the models ahead of time."""
    with importing():
        from streamocr.pipeline.cli.display import show_log
        from streamocr.pipeline.cli.setup import prepare_all

    show_log()
    prepare_all(pipeline_for(config, set_, models=models, language=language, device=device), to)


@app.command()
def doctor(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT...]",
            help="Read these on the device and on the CPU, and compare.",
            show_default=False,
        ),
    ] = None,
    config: Config = None,
    set_: Set = None,
    models: Models = None,
    language: Language = None,
    device: DeviceName = None,
) -> None:
    """Show devices, versions, models and gears, and what is missing."""
    with importing():
        from streamocr.pipeline.cli.display import show_log
        from streamocr.pipeline.cli.setup import diagnose

    show_log()
    ocr = pipeline_for(config, set_, models=models, language=language, device=device)
    healthy = diagnose(ocr, inputs or ())
    raise typer.Exit(0 if healthy else 2)
