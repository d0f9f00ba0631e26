"""The flags that commands share, and the pipeline that they describe."""

import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from streamocr import Pipeline

T = TypeVar("T")


def option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Config = Annotated[
    str | None,
    option(metavar="NAME|FILE", help="A YAML file, or a preset: subtitles, slides, camera, ..."),
]
Set = Annotated[
    list[str] | None, option("--set", metavar="KEY=VALUE", help="Any setting, as video.sweep=2.")
]
Models = Annotated[
    str | None, option(metavar="NAME|DIR", help="tiny, small (the default), medium, or a folder.")
]
Language = Annotated[
    str | None,
    option(metavar="CODE", help="The text's language, for other scripts: ru, ko, ar, ..."),
]
DeviceName = Annotated[
    str | None,
    option(metavar="NAME", help="auto, cpu, onnxruntime, cuda[:N,...] or ascend[:N,...]."),
]
Outputs = Annotated[
    list[Path] | None,
    option(
        "--output",
        "-o",
        metavar="FILE",
        help=".jsonl, .txt, .md, .csv, .pdf, .srt, .vtt or .ass, or .db for a store. "
        "{stem} in the name gives one file for each input.",
    ),
]
Overwrite = Annotated[bool, option("--overwrite", help="Replace outputs that exist.")]


def pipeline_for(config: str | None, assignments: Sequence[str] | None, **flags: Any) -> "Pipeline":
    import cv2

    from streamocr import Pipeline
    from streamocr.pipeline.config.loading import assignment, merge

    cv2.setNumThreads(1)  # the stages already use every core
    given = {key: value for key, value in flags.items() if value is not None}
    return Pipeline(config, **merge(*map(assignment, assignments or ()), given))


def on_loop(work: Coroutine[Any, Any, T]) -> T:
    import anyio

    return anyio.run(lambda: work, backend_options={"use_uvloop": sys.platform != "win32"})
