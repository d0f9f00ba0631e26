"""Installs streamocr into a fresh environment, and runs the manual's examples outside the checkout.

A block that follows a comment `<!-- not run: why -->` is left out.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
FAKE_CANN = ROOT / "tests" / "fake_cann"
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?```(sh|python|yaml|json)\n(.*?)```", re.DOTALL)
BEYOND_LOOPBACK = re.compile(r"://(?!127\.0\.0\.1|localhost)|--host|--ray (?!local)")
DEADLINE = 300  # seconds

# Each reads a block from standard input.
CHECKS = {
    "python": "import ast, asyncio, sys\n"
    "code = compile(sys.stdin.read(), 'example', 'exec', ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)\n"
    "(awaited := eval(code, {'__name__': '__main__'})) and asyncio.run(awaited)",
    "yaml": "import pathlib, streamocr, sys\n"
    "pathlib.Path('example.yaml').write_text(sys.stdin.read())\n"
    "streamocr.Pipeline('example.yaml')",
    "json": "import streamocr, sys\nlist(map(streamocr.from_json, sys.stdin))",
}


def install(python: str, source: str | None, scratch: Path) -> Path:
    """Gives the folder of the new environment's programs."""
    if not source:
        # The wheel is built from the source archive, so that both are known to be whole.
        run([sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, ROOT])
        source = next(scratch.glob("*.whl")).as_uri()
    run([python, "-m", "venv", scratch / "venv"])
    programs = scratch / "venv" / "bin"
    run([programs / "pip", "install", f"streamocr[onnxruntime,ray] @ {source}"])
    return programs


def furnish(folder: Path) -> None:
    """The files that the examples name."""
    for name in ("samples", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    receipt, train = ROOT / "samples" / "receipt.png", ROOT / "samples" / "train.mp4"
    for place in (folder, folder / "scans", folder / "archive"):
        place.mkdir(exist_ok=True)
        shutil.copy(receipt, place / "scan.png")
    for place in (folder, folder / "archive"):
        shutil.copy(train, place / "film.mp4")
    with Image.open(receipt) as page:
        page.save(folder / "report.pdf", save_all=True, append_images=[page] * 2, resolution=200)


def examples(page: Path) -> Iterator[tuple[str, str]]:
    for left_out, language, text in BLOCK.findall(page.read_text("utf-8")):
        if left_out:
            continue
        if language in ("sh", "python") and BEYOND_LOOPBACK.search(text):
            sys.exit(f"{page.name}: an example that leaves this machine needs `not run`:\n{text}")
        commands = text.replace("\\\n", " ").splitlines()
        yield from ((language, it) for it in (commands if language == "sh" else [text]))


def check(page: Path, folder: Path, environment: dict[str, str]) -> None:
    furnish(folder)
    where = {"cwd": folder, "env": environment}
    with ExitStack() as servers:
        job = "ID"
        for language, text in examples(page):
            print(f"{page.name}: {text.splitlines()[0]}", flush=True)
            if text.startswith("streamocr serve"):
                server = subprocess.Popen(["bash", "-c", f"exec {text}"], **where)
                servers.enter_context(server)
                servers.callback(server.send_signal, signal.SIGTERM)
                wait_for("http://127.0.0.1:8080/readyz", "")
            elif language == "sh":
                command = text.replace("curl ", "curl --fail ").replace("/ID/", f"/{job}/")
                said = run(["bash", "-o", "pipefail", "-c", command], **where)
                if accepted := re.match(r'\{"id": ?"(\w+)"', said):
                    job = accepted[1]
                    wait_for(f"http://127.0.0.1:8080/v1/jobs/{job}", '"state":"done"')
            else:
                run(["python", "-c", CHECKS[language]], input=text, **where)


def wait_for(url: str, wanted: str) -> None:
    for _ in range(DEADLINE * 5):
        with suppress(OSError), urllib.request.urlopen(url) as answer:
            if wanted in answer.read().decode():
                return
        time.sleep(0.2)
    sys.exit(f"{url} never gave {wanted or 'an answer'}")


def run(command: list, **options) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * DEADLINE, **options)
    if done.returncode:
        sys.exit(f"status {done.returncode} from {command}\n{done.stdout}{done.stderr}")
    return done.stdout


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--source", help="a URL such as git+https://..., in place of the wheel")
    given = parser.parse_args()
    programs = install(given.python, given.source, scratch)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("STREAMOCR", "PYTHON"))}
    environment |= {
        "PATH": os.pathsep.join([str(programs), str(FAKE_CANN / "bin"), os.environ["PATH"]]),
        "HF_HUB_CACHE": run([sys.executable, ROOT / "tests" / "hub.py", scratch / "hub"]).strip(),
        "HF_HUB_OFFLINE": "1",
        "STREAMOCR_CACHE_DIR": str(scratch / "cache"),
    }
    emulated = {"PYTHONPATH": str(FAKE_CANN), "STREAMOCR_ASCEND__PYTHON": str(programs / "python")}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        check(page, scratch / page.stem, environment | (emulated if page.stem == "ascend" else {}))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
