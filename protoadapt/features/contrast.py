"""From values of any depth, range or sign to 8 bits. A file seldom says which of them are black and white."""

import numpy as np

USUAL_RANGES = ((0, 1), (-1, 1), *((0, 2**bits - 1) for bits in range(8, 33)))  # the narrowest first
SAMPLE_SIDE = 512  # a larger image is judged by every nth row and column, which leaves about this many
BLOCK_ROWS = 128  # converted at once, so that no large image is ever held in float64
# How far beyond all the other values padding lies, over their span. A negative one is seldom anything else.
MIN_PADDING_GAP, MIN_MARKER_GAP = 2, 0.25
MEDIAN_WIDTH = 3


def shown_range(values: np.ndarray, stated_white: float, visible: np.ndarray | None) -> tuple[float, float]:
    """Black and white for (height, width, channels): the usual range that the picture fills, or else its own.

    Hot and dead pixels, padding, NaN, infinities and what is not `visible` have no say.
    """
    levels = _typical_levels(values, visible)
    if not levels.size or _is_widened(levels, stated_white, values.dtype):
        return 0, stated_white
    low, high = float(levels.min()), float(levels.max())
    for black, white in ((0, stated_white), *USUAL_RANGES):
        if _fills((low - black) / (white - black), (high - black) / (white - black)):
            return black, white
    return (low, high) if low < high else _narrowest_range(low)


def alpha_range(alpha: np.ndarray, stated_white: float) -> tuple[float, float]:
    """Clear and opaque. Alpha is never stretched, but it too may have fewer bits than its file."""
    peak = np.float64(alpha.max(initial=0, where=np.isfinite(alpha)))
    is_widened = _is_widened(np.array([peak]), stated_white, alpha.dtype)
    return (0, stated_white) if is_widened else _narrowest_range(peak)


@np.errstate(all="ignore")
def to_eight_bits(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """What lies outside the range is clipped, and NaN is black."""
    pixels = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), BLOCK_ROWS):
        block = values[start : start + BLOCK_ROWS].astype(np.float64)
        block -= black
        block *= 255 / (white - black)
        pixels[start : start + BLOCK_ROWS] = np.fmax(block, 0).clip(max=255).round()
    return pixels


def _fills(low: float, high: float) -> bool:
    """Of a range from 0 to 1. The thirds tell a picture that merely overshoots a range of half the size."""
    return 0 <= low <= 1 / 3 and 2 / 3 <= high <= 1 and high - low >= 1 / 2


def _narrowest_range(level: float) -> tuple[float, float]:
    holding = ((black, white) for black, white in USUAL_RANGES if black <= level <= white)
    return next(holding, (min(level, 0), max(level, 0)))


@np.errstate(all="ignore")
def _is_widened(levels: np.ndarray, white: float, dtype: np.dtype) -> bool:
    """Whether these are the levels of an 8-bit picture, scaled up to `white`. Then no guess is needed."""
    nearest: np.ndarray = np.rint(levels * (255 / white)).clip(0, 255) * (white / 255)
    return np.allclose(nearest if dtype.kind == "f" else nearest.round(), levels, rtol=1e-6, atol=0)


@np.errstate(all="ignore")
def _typical_levels(values: np.ndarray, visible: np.ndarray | None) -> np.ndarray:
    step = max(1, round(min(values.shape[:2]) / SAMPLE_SIDE))
    sample = values[::step, ::step].astype(np.float64)
    sample[np.isinf(sample)] = np.nan
    if visible is not None and visible.any():
        sample[~visible[::step, ::step]] = np.nan
    smooth = _median_down(_median_down(sample).swapaxes(0, 1))
    levels = _without_padding(smooth)
    if levels.size and levels.min() < levels.max():
        return levels
    levels = np.sort(_finite(sample))  # all that there is to see is as thin as a hot pixel
    return levels[1:-1] if levels.size > MEDIAN_WIDTH**2 else levels


def _median_down(values: np.ndarray) -> np.ndarray:
    """Of each three rows. Unlike a percentile, it drops any number of lone pixels and keeps a small cell."""
    if len(values) <= MEDIAN_WIDTH:
        return values
    above, below = values[:-2], values[2:]
    return values[1:-1].clip(np.minimum(above, below), np.maximum(above, below))


def _without_padding(values: np.ndarray) -> np.ndarray:
    """The finite values, less a lowest or highest one that lies far from all the others, as -9999 does."""
    levels = _finite(values)
    lowest, highest = levels.min(initial=np.inf), levels.max(initial=-np.inf)
    inner = levels[(lowest < levels) & (levels < highest)]
    if not inner.size:
        return levels
    low, high = inner.min(), inner.max()
    for start, end in ((low, high), (low, highest), (lowest, high)):
        least_gap = MIN_PADDING_GAP * (end - start)
        is_marker = lowest < -1 and start - lowest > MIN_MARKER_GAP * (end - start)
        is_apart_below = start == lowest or is_marker or start - lowest > least_gap
        if start < end and is_apart_below and (end == highest or highest - end > least_gap):
            rest = np.where((start <= values) & (values <= end), values, np.nan)
            if is_marker or not _is_noise(rest):  # saturated cells on a noisy ground are the picture
                return _finite(rest)
    return levels


def _is_noise(values: np.ndarray) -> bool:
    """Whether pixels a little apart correlate by less than a half."""
    steps = _finite(values[MEDIAN_WIDTH:] - values[:-MEDIAN_WIDTH])
    return not steps.size or bool(steps.var() > _finite(values).var())


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]
