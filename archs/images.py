"""Which arrays are images, and where their rows lie. Does not import TensorFlow.

An image's width follows its height, and every other axis holds channels: colours, stacked frames, or both.
"""

SMALLEST_SIDE = 5
MOST_LEADING_COLOURS = 4


def height_axis(shape: tuple[int, ...], is_bytes: bool, frames: int | None = None) -> int | None:
    """None if this is no image. `frames` is how many a wrapper has stacked, if one is known to."""
    if len(shape) == 4:
        of_frame = frame_height_axis(shape[1:], is_bytes)
        return None if of_frame is None else 1 + of_frame
    if len(shape) == 3 and min(shape[1:]) >= SMALLEST_SIDE and (shape[0] == frames or _looks_stacked(*shape)):
        return 1
    return frame_height_axis(shape, is_bytes)


def frame_height_axis(shape: tuple[int, ...], is_bytes: bool) -> int | None:
    """For a single frame: grey bytes, or any numbers with the colours first or last."""
    if not (len(shape) == 3 or (len(shape) == 2 and is_bytes)) or sorted(shape)[-2] < SMALLEST_SIDE:
        return None
    return int(len(shape) == 3 and shape[0] <= MOST_LEADING_COLOURS < shape[2])


def _looks_stacked(first: int, second: int, third: int) -> bool:
    """Square frames, or few large ones. A grid with a channel for each kind of object, as in 5 x 9 x 26, is neither."""
    return first != second == third or 3 * first <= min(second, third)
