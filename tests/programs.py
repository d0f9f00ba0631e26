"""Outside programs that some tests need."""

import os
import shutil
import subprocess

import pytest


def program(name):
    """Its path. Without it the test is skipped, but never in CI."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def converted(plain, arguments, name):
    """What FFmpeg makes of a film, beside it."""
    command = [program("ffmpeg"), "-nostdin", "-v", "error", "-i", plain, *arguments.split(), name]
    subprocess.run(command, cwd=plain.parent, check=True)
    return plain.parent / name
