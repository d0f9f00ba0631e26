"""What tells a subtitle from a watermark or a sign."""

from streamocr.pipeline.regions import Region
from streamocr.stages.ocr.geometry import Quad, Rect, length, thickness

BANDS: tuple[Region, ...] = ((0, 0, 1, 0.22), (0, 0.55, 1, 0.45))
LONGEST = 20.0  # seconds; what stays longer is a watermark
LEAST_CONTRAST = 70  # subtitles are opaque, and made to stand out


def stands_like_one(quad: Quad, whole: Rect) -> bool:
    """Level, of reading size, and centred near the bottom or, more strictly, near the top."""
    x, y = quad.mean(axis=0) / (whole.width, whole.height)
    level = abs(quad[1, 1] - quad[0, 1]) < 0.02 * length(quad) + 0.15 * thickness(quad)
    readable = 0.022 < thickness(quad) / min(whole.width, whole.height) < 0.16
    placed = (y > 0.62 and abs(x - 0.5) < 0.08) or (y < 0.17 and abs(x - 0.5) < 0.03)
    return bool(level and readable and placed)


def behaves_like_one(seconds: float, moved: bool, contrast: float) -> bool:
    return seconds <= LONGEST and not moved and contrast >= LEAST_CONTRAST
