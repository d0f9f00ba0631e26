"""The thresholds of the video logic. Times are seconds, and lengths are heights of a line."""

# When to look, and how closely
TICK = 0.25  # between looks, so that text shown for 0.3 s is on screen at one
LONGEST_TICK = 30  # frames
THOROUGH_LOOK = 0.5  # the longest that a change waits for the main detector
LATE = 0.25  # a camera that is this far behind gets fewer looks, to keep its frames
HURRIED_LOOK = 1.0  # between those
HISTORY = 2.0  # of frames that are kept, to find the one on which a line changed
HISTORY_PIXELS = 105_000_000
CHANGE = 26  # levels of new detail, in any channel, that earn a look
EDGE = 24  # levels across two pixels
CAPTION = 6.0  # pixels of new, still edges at full contrast in a cell
SMALL_LOOK = 0.1  # share of the picture
LEAST_LOOK = 0.25, 0.12  # shares of its longer side; with less around it, text is missed
QUICK_SHARE = 0.5  # of `video.megapixels`, that the quick looks of one tick may take
LARGEST_SCALE = 1.3  # to which small video is enlarged
BEST_HEIGHT = 40  # pixels, to which larger text is reduced for a careful look
RUN_COST = 0.05  # share of the picture that takes as long as starting the detector does

# Shapes
TOUCHING, MOSTLY, WHOLLY = 0.3, 0.6, 0.9  # shares of one box that are in another
UPRIGHT, LONG = 0.8, 4.0  # lengths of a box
FEW = 2  # characters; so few are easily a road marking or a railing

# Whether a line is still there
SIMILAR, ALIKE = 0.55, 0.85  # correlations with the strokes that were read
JUMPED = 0.7  # what a still line needs in another place, as its neighbours are similar
FAINT = 0.1  # of the contrast with which it was read
STROKE = 0.2, 0.45  # of its contrast, by which a pixel must differ: when all is calm, and at most
EDIT = 0.012  # square heights of changed pixels in one character: less than tells 3 from 8
LOW_CONTRAST = 70  # levels; such text comes and goes with its background
REACH = 4.0, 2.0  # how far a line is sought, along its row and across it
ZOOMS = 0.87, 1.15  # the sizes at which it is sought too, if it moves
STILL = 0.05  # a line that has shifted less has not moved
BLINK = 0.05  # a still line that is away for longer has appeared anew
OUT_OF_SIGHT = 1.0  # for so long a moving line may be lost
WASHED_OUT = 4.0  # and one that comes and goes

# Whether it is the same line
LEGIBLE, PROMISING, SURE, CERTAIN = 0.6, 0.78, 0.9, 0.97  # scores
WEAK, SETTLED = 0.3, 2.5  # readings, by which a character leads its vote
REST = 1.0  # between readings of a line whose vote is settled, though its pixels never are
NOISY = 2  # readings that differed though the line had not changed
TRACES, RESEMBLING = 0.3, 0.6  # shares of the characters that two readings have in common
OVERHANG = 0.45  # a box that is longer by this much holds more text
WORD_GAP = 0.35  # boxes that are closer are one line
SAME_INK = 45  # levels
KEYSTROKE = 0.45, 1.0  # text is being typed if it grows so soon: at first, and from then on
LONGEST_TICKER = 400  # characters in one span

# Whether it is given
LONE_STROKES = 0.995  # the score that one character needs, away from other text
COMPANY = 5.0  # how near other text must be
RESTLESS = 1.0  # between readings of a counter that never holds still
FOREIGN_STAY = 0.6  # lettering that goes sooner may have been a texture, or a poor box
FOREIGN_MEMORY = 15.0  # for so long, doubtful lines in its place are taken for more of it

# Subtitles
LONGEST_CUE = 20.0  # what stays longer is a watermark
CUE_GAP = 2.0  # boxes in a row that are closer are one cue
