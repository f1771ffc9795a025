"""The spaces that RLlib is shown, and the conversions between their values and packed arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces

from archs.interface import FieldPath, Interface, ObservationField, Packed


def action_space(interface: Interface) -> spaces.Space:
    """Choices, then continuous values, so that RLlib reads our logits in our order."""
    sizes, parts = interface.choice_sizes, list[spaces.Space]()
    if sizes:
        parts.append(spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes)))
    if interface.continuous_size:
        parts.append(spaces.Box(-1, 1, (interface.continuous_size,), np.float32))
    return parts[0] if len(parts) == 1 else spaces.Tuple(parts)


def pack_actions(actions: Any, copies: int) -> np.ndarray:
    """From a batch of `action_space`: an array, or a tuple of two."""
    parts = actions if isinstance(actions, tuple) else (actions,)
    return np.concatenate([np.reshape(part, (copies, -1)) for part in parts], axis=1, dtype=np.float32)


class PackedView:
    """For our networks: the packed arrays themselves, less an empty vector."""

    def __init__(self, interface: Interface) -> None:
        boxes = [_box(shape, dtype) for shape, dtype in interface.packed_specs]
        self._first = 0 if boxes[0].shape[0] else 1
        self.space: spaces.Space = spaces.Tuple(boxes[self._first :])

    def each(self, packed: Packed) -> list[Any]:
        return list(zip(*packed[self._first :], strict=True))


class NativeView:
    """For stock and custom models: the chosen fields, nested as the environment has them. A lone field is bare."""

    def __init__(self, interface: Interface, channels_last: bool = False) -> None:
        """RLlib's own convolutions need `channels_last`, which moves stacked frames and leading colours there."""
        self._vector_fields, self._image_fields = list(interface.vector_fields), interface.image_fields
        self._channels_last = channels_last
        if interface.mask is not None:
            mask = ObservationField(path=interface.mask, kind="continuous", shape=(interface.mask_width,))
            self._vector_fields.append(mask)
        leaves = {field.path: _field_space(field) for field in self._vector_fields}
        for field in self._image_fields:
            leaves[field.path] = _box(self._laid_out(field, np.empty((1, *field.shape))).shape[1:], field.dtype)
        self._is_bare = len(leaves) == 1
        self.space: spaces.Space = leaves.popitem()[1] if self._is_bare else _nest(leaves, spaces.Dict, spaces.Tuple)

    def each(self, packed: Packed) -> list[Any]:
        vector, *images = packed
        batches = {
            field.path: self._laid_out(field, image) for field, image in zip(self._image_fields, images, strict=True)
        }
        start = 0
        for field in self._vector_fields:
            values = vector[:, start : start + field.width]
            start += field.width
            if field.kind == "categorical":
                batches[field.path] = (values if field.shape else values[:, 0]).astype(np.int64)
            else:
                batches[field.path] = values.reshape(len(vector), *(field.shape or (1,)))
        if self._is_bare:
            return list(batches.popitem()[1])
        rows = zip(*batches.values(), strict=True)
        return [_nest(dict(zip(batches, row, strict=True)), dict, tuple) for row in rows]

    def _laid_out(self, field: ObservationField, images: np.ndarray) -> np.ndarray:
        if not (self._channels_last and field.height_axis):
            return images
        sides_first = np.moveaxis(images, (1 + field.height_axis, 2 + field.height_axis), (1, 2))
        return sides_first.reshape(*sides_first.shape[:3], -1)


def _box(shape: tuple[int, ...], dtype: str) -> spaces.Box:
    return spaces.Box(0, 255, shape, np.uint8) if dtype == "uint8" else spaces.Box(-np.inf, np.inf, shape, np.float32)


def _field_space(field: ObservationField) -> spaces.Space:
    if field.kind != "categorical":
        return _box(field.shape or (1,), field.dtype)
    return spaces.MultiDiscrete(list(field.sizes)) if field.shape else spaces.Discrete(field.sizes[0])


def _nest(leaves: dict[FieldPath, Any], as_dict: Any, as_tuple: Any) -> Any:
    if () in leaves:
        return leaves[()]
    keys = sorted({path[0] for path in leaves})
    groups = [{path[1:]: leaf for path, leaf in leaves.items() if path[0] == key} for key in keys]
    children = [_nest(group, as_dict, as_tuple) for group in groups]
    return as_tuple(children) if isinstance(keys[0], int) else as_dict(dict(zip(keys, children, strict=True)))
