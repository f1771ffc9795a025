"""Which convolutions an image gets. Does not import TensorFlow."""

from archs.options import ConvLayer, ModelOptions

PRESETS: dict[str, tuple[ConvLayer, ...]] = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "a3c": ((32, 3, 2),) * 4,
}
SMALLEST_MAP = 6


def derive_filters(height: int, width: int) -> tuple[ConvLayer, ...]:
    """Halve the image, from 16 channels up to 64, until its longer side is at most 6. A small grid keeps its size."""
    side = max(height, width)
    if side <= 8:
        return ((16, 3, 1),)
    filters: list[ConvLayer] = []
    while side > SMALLEST_MAP:
        stride = 4 if side >= 64 else 2
        filters.append((min(16 << len(filters), 64), 2 * stride, stride))
        side = -(-side // stride)
    return tuple(filters)


def filters_for(model: ModelOptions, height: int, width: int) -> tuple[ConvLayer, ...]:
    if model.conv_filters is None:
        return derive_filters(height, width)
    return PRESETS[model.conv_filters] if isinstance(model.conv_filters, str) else model.conv_filters
