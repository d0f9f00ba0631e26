"""Which lines of a picture are in another script. One that shows it plainly tells on others."""

from collections.abc import Iterable, Sequence

from streamocr.stages.ocr.geometry import Quad, Rect, aspect, letter_size
from streamocr.stages.ocr.scripts import Sign

# Lengths are in heights of a line.
NEAR = 4.0
LEAST_GARBLED = 8.0, 0.4  # in all, and as a share of the text; a signature or a logo is less


def foreign_areas(lines: Sequence[tuple[Quad, Sign]]) -> list[Rect]:
    """The surroundings of each line that is known to hold another script."""
    length, share = LEAST_GARBLED
    garbled = sum(aspect(quad) for quad, sign in lines if sign >= Sign.GARBLED)
    prevails = garbled >= max(length, share * sum(aspect(quad) for quad, _ in lines))
    least = Sign.GARBLED if prevails else Sign.INSET
    known = (quad for quad, sign in lines if sign >= least)
    return [Rect.around(quad).grown(*[NEAR * letter_size(quad)] * 2) for quad in known]


def is_unreadable(quad: Quad, sign: Sign, areas: Iterable[Rect]) -> bool:
    if sign in (Sign.DOUBTFUL, Sign.GARBLED):
        rect = Rect.around(quad)
        return any((rect & area).area for area in areas)
    return sign is Sign.FOREIGN
