"""`streamocr serve`."""

from pathlib import Path
from typing import Annotated

from streamocr.pipeline.cli.options import (
    Config,
    DeviceName,
    Language,
    Models,
    Set,
    on_loop,
    option,
    pipeline_for,
)
from streamocr.pipeline.cli.process import importing, on_interrupt


def serve(
    config: Config = None,
    host: Annotated[
        str | None, option(metavar="ADDRESS", help="127.0.0.1 by default. Others need a token.")
    ] = None,
    port: Annotated[int | None, option(metavar="NUMBER", help="8080 by default.")] = None,
    data: Annotated[
        Path | None, option(metavar="DIR", help="Where jobs and records are kept.")
    ] = None,
    set_: Set = None,
    models: Models = None,
    language: Language = None,
    device: DeviceName = None,
) -> None:
    """Read uploads, watched folders and cameras, with an HTTP API and a web page."""
    with importing():
        from streamocr.pipeline.service.logs import show_log
        from streamocr.pipeline.service.server import Server

    show_log()
    flags = {"host": host, "port": port, "data": data}
    service = {key: value for key, value in flags.items() if value is not None}
    ocr = pipeline_for(
        config, set_, models=models, language=language, device=device, service=service
    )

    async def run() -> None:
        server = Server(ocr)
        with on_interrupt(server.stop):
            await server.run()

    on_loop(run())
