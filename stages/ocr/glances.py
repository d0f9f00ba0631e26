"""Which lines get a quick first reading, and which of those a careful second one."""

import re
from collections.abc import Sequence

from streamocr.stages.ocr.geometry import Quad, aspect
from streamocr.stages.ocr.orientation import DOUBTFUL, ReadLine

# Lengths are in line heights. Signs and captions are the hardest text and cost next to nothing,
# so only a picture with a few sentences' worth is glanced at.
ENOUGH_TEXT = 60
MOST_ERRORS_PER_LENGTH = 0.04
# A glance is sure of these letters and wrong about their case, which only their height tells.
_ALIKE = "[cosuvwxz]"
ODD_CASE = re.compile(rf"{_ALIKE}[A-Z]|[A-Z]{{2}}{_ALIKE}|(?<![a-z]){_ALIKE}\d|\b0[a-z]")


def worth_a_glance(quads: Sequence[Quad]) -> bool:
    return len(quads) > 2 and sum(map(aspect, quads)) >= ENOUGH_TEXT


def needs_care(line: ReadLine) -> bool:
    """Weighs the wrong letters to be expected against the cost of reading the line again."""
    quad, reading = line
    scored = zip(reading.letters, reading.scores, strict=True)
    errors = sum(1 - score for letter, score in scored if letter.isalnum())
    unsure = line.fit < DOUBTFUL or errors > MOST_ERRORS_PER_LENGTH * aspect(quad)
    return reading.glanced and (unsure or bool(ODD_CASE.search(reading.text)))
