"""Which lines wrap into the next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from streamocr.stages.ocr.layout import wording
from streamocr.stages.ocr.layout.pieces import Piece, chains, lines_above, merged

# In line heights.
WIDEST_PITCH = 2.4  # double spacing
SHORTEST_WRAP = 4.0
INDENT = 0.6
FLUSH = 0.35
PROSE_WIDTH = 7.0
LONG_LINE = 22.0  # longer than a table's cell

FEWEST_WORDS = 6  # to a line, if only its length suggests that it wraps


def paragraphs(lines: Sequence[Piece]) -> list[Piece]:
    """A line that does not wrap stays as it is."""
    found: list[Piece] = []
    for stack in _stacks(lines):
        for run in _runs(stack):
            found += [paragraph(run)] if len(run) > 1 and _is_running_text(run) else run
    return found


def paragraph(lines: Sequence[Piece]) -> Piece:
    if len(lines) == 1:
        return lines[0]
    return merged(lines, wording.unwrapped(line.text for line in lines), lines)


def is_prose(piece: Piece) -> bool:
    return bool(piece.parts) and not piece.cells and piece.width >= PROSE_WIDTH * piece.size


def is_surely_prose(piece: Piece) -> bool:
    """Too large for a column of cells that only looks like a paragraph."""
    return is_prose(piece) and len(piece.parts) > 2 and piece.width > 2 * PROSE_WIDTH * piece.size


def _stacks(lines: Sequence[Piece]) -> list[list[Piece]]:
    """Runs of lines of one size, each of which is alone under the one before."""
    nearest = {line: _nearest(others) for line, others in lines_above(lines, WIDEST_PITCH).items()}
    beneath = Counter(other for others in nearest.values() for other in others)
    following = {
        others[0]: line
        for line, others in nearest.items()
        if len(others) == 1 == beneath[others[0]] and 0.7 < line.size / others[0].size < 1.43
    }
    return chains(lines, following)


def _nearest(above: list[Piece]) -> list[Piece]:
    """Without those that only show past the end of a short line."""
    if len(above) < 2:
        return above
    lowest = max(above, key=lambda line: line.middle)
    return [line for line in above if line.is_level_with(lowest, 0.6)]


def _runs(stack: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Cuts the stack at each line that was ended on purpose."""
    pitches = [lower.middle - upper.middle for upper, lower in pairwise(stack)]
    run = [stack[0]]
    for at, (upper, lower) in enumerate(pairwise(stack)):
        usual = min(median(pitches[max(at - 3, 0) : at + 4]), median(pitches[at : at + 2]))
        spaced = pitches[at] > usual + 0.3 * lower.size
        margin = max(line.right for line in (*run[-3:], *stack[at + 1 : at + 3]))
        if spaced or _stops_short(upper, lower, margin) or _begins(lower, run):
            yield run
            run = []
        run.append(lower)
    yield run


def _stops_short(upper: Piece, lower: Piece, margin: float) -> bool:
    """Whether the next line's first word would have fitted."""
    if wording.is_split(upper.text):
        return False
    word = wording.breadth(wording.first_word(lower.text)) + 1
    needed = (
        lower.width * word / (wording.breadth(lower.text) + 1) if lower.text else 3 * lower.size
    )
    mid_sentence = lower.text[:1].islower() and not wording.SENTENCE_END.search(upper.text)
    slack = (2 if mid_sentence else 0.5) * upper.size
    return upper.width < SHORTEST_WRAP * upper.size or margin - upper.right > needed + slack


def _begins(line: Piece, run: Sequence[Piece]) -> bool:
    """Whether a bullet, a number or a change of indent begins a new paragraph."""
    last, indent = run[-1], (line.left - run[-1].left) / line.size
    ended = bool(wording.SENTENCE_END.search(last.text))
    if wording.ITEM.match(line.text):
        return ended or abs(indent) > INDENT or bool(wording.ITEM.match(run[0].text))
    if line.text[:1].islower() and not ended:
        return False
    if len(run) == 1:  # a first line may be indented, or hang
        return indent > INDENT and ended and not wording.ITEM.match(last.text)
    return abs(indent) > INDENT and (ended or abs(line.centre - last.centre) > FLUSH * line.size)


def _is_running_text(run: Sequence[Piece]) -> bool:
    """The items of a list or the cells of a column may be of about one length by chance."""
    size, full = run[0].size, run[:-1]
    words = sum(wording.word_count(line.text) for line in full[:4])
    if not wording.is_wordy("".join(line.text for line in run[:4])) or 0 < words <= len(full[:4]):
        return False
    if not words:  # nothing has been read
        return run[0].width > PROSE_WIDTH * size
    fresh = sum(wording.starts_afresh(line.text) for line in run[1:])
    margin = median(line.right for line in full)
    flush = sum(abs(line.right - margin) < FLUSH * size for line in run)
    justified = flush >= max(0.8 * len(full), 2)
    ends = [bool(wording.SENTENCE_END.search(line.text)) for line in run]
    one_sentence = ends[-1] and not any(ends[:-1])
    many_words = words >= FEWEST_WORDS * len(full[:4])
    least = PROSE_WIDTH if many_words and (justified or one_sentence) else LONG_LINE
    return fresh <= 0.7 * len(full) or run[0].width > least * size
