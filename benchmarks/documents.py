"""Pages a second, and memory, on a PDF that has text of its own: one that it makes, or yours."""

import argparse
import asyncio
import random
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory

import psutil
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

from harness import report
from streamocr import Pipeline

WORDS = [word for word in " ".join(topics.values()).split() if word.isalpha()]


def make(path: Path, pages: int) -> None:
    """Each page has a heading, 450 words of prose and a ruled table."""
    styles, chance, story = getSampleStyleSheet(), random.Random(0), []
    for number in range(pages):
        story.append(Paragraph(f"Chapter {number + 1}", styles["Heading1"]))
        prose = (" ".join(WORDS[at : at + 90]) for at in chance.sample(range(len(WORDS) - 90), 5))
        story += (Paragraph(text, styles["BodyText"]) for text in prose)
        rows = [[chance.choice(WORDS), *chance.sample(range(10_000), 3)] for _ in range(6)]
        story += [Table(rows, 100, style=[("GRID", (0, 0), (-1, -1), 0.5, "black")]), PageBreak()]
    SimpleDocTemplate(str(path)).build(story)


async def measure(path: Path) -> bool:
    memory, process = [], psutil.Process()
    async with Pipeline() as ocr:
        began, used = time.perf_counter(), time.process_time()
        async with ocr.stream(path) as frames:
            async for frame in frames:
                assert frame.type == "frame", frame
                memory.append(process.memory_info().rss / 1e6)
        seconds, used = time.perf_counter() - began, time.process_time() - used
    half = len(memory) // 2
    print(f"{len(memory)} pages, {1000 * used / len(memory):.0f} CPU ms each, {max(memory):.0f} MB")
    is_fast = report("pages a second", len(memory) / seconds, at_least=30)
    growth = max(memory[half:]) - max(memory[:half])
    return report("growth in the second half, MB", growth, at_most=30) and is_fast


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pdf", type=Path, nargs="?")
    parser.add_argument("--pages", type=int, default=200)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if not (pdf := arguments.pdf):
            make(pdf := Path(folder, "book.pdf"), arguments.pages)
        sys.exit(not asyncio.run(measure(pdf)))
