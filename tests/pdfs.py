"""PDFs drawn by the tests, and what Poppler makes of a PDF."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

DEJAVU = next(Path("/usr/share/fonts").rglob("DejaVuSans.ttf"), None)
PIXELS = 200 / 72  # to a point

needs_dejavu = pytest.mark.skipif(not DEJAVU, reason="needs the font DejaVu Sans")
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")

pdfmetrics.registerFont(UnicodeCIDFont("STSong-Light"))
pdfmetrics.registerFont(TTFont("Vera", "Vera.ttf"))
if DEJAVU:
    pdfmetrics.registerFont(TTFont("DejaVu", DEJAVU))


def drawn(*pages, size=(400, 300), **options):
    """Each page is a function that draws on a ReportLab canvas."""
    canvas = Canvas(file := io.BytesIO(), size, initialFontSize=14, **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def put(canvas, y, text, font="Helvetica", *, x=40, size=14, mode=0, colour="black"):
    canvas.saveState()
    canvas.setFillColor(colour)
    canvas.setFont(font, size)
    canvas.drawString(x, y, text, mode=mode)
    canvas.restoreState()


def poppler_text(path, *flags):
    done = subprocess.run(["pdftotext", *flags, path, "-"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def poppler_picture(path, page=1, dpi=200):
    command = ["pdftoppm", "-cropbox", "-r", str(dpi), "-f", str(page), "-l", str(page), path]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return np.asarray(Image.open(io.BytesIO(done.stdout)))
