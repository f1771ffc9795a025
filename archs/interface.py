"""An environment's spaces as plain data, and the packing of its values into arrays. Does not import TensorFlow.

A packed observation is `(vector, *images)`. The float32 vector holds every other field, flattened, with categories as
indices from 0, and then the action mask. A packed action is a float32 vector: an index for each categorical choice,
then the continuous values, where -1 and 1 stand for the bounds.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from archs import images
from archs.options import Settings
from archs.references import suggest

Packed = tuple[np.ndarray, ...]
FieldPath = tuple[str | int, ...]
LARGEST_PIXEL = 256


class ObservationField(Settings):
    path: FieldPath
    kind: Literal["continuous", "binary", "categorical", "image"]
    shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    dtype: Literal["float32", "uint8"] = "float32"
    image_max: float = 1.0
    height_axis: int | None = None
    # Shaped like an image, but its bounds are not those of pixels. A policy saved without this key read it as pixels.
    is_table: bool = Field(False, exclude_if=lambda is_table: not is_table)

    @model_validator(mode="before")
    @classmethod
    def _one_frame_unless_told(cls, data: Any) -> Any:
        """An older policy names no axis, and read each image as a single frame."""
        if data.get("kind") != "image" or data.get("height_axis") is not None:
            return data
        return data | {"height_axis": images.frame_height_axis(data["shape"], data.get("dtype") == "uint8")}

    @property
    def name(self) -> str:
        return _dotted(self.path) or "observation"

    @property
    def width(self) -> int:
        return prod(self.shape)


class ActionPart(Settings):
    """One leaf of an action space, or a tuple of parts, which have `keys` in a Dict. An infinite bound is None."""

    kind: Literal["categorical", "continuous", "tuple"]
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    parts: tuple["ActionPart", ...] = ()
    keys: tuple[str | int, ...] = Field((), exclude_if=lambda keys: not keys)

    def leaves(self) -> Iterator["ActionPart"]:
        if self.kind != "tuple":
            yield self
        for part in self.parts:
            yield from part.leaves()

    def paths(self) -> Iterator[FieldPath]:
        """The way to each of the leaves."""
        if self.kind != "tuple":
            yield ()
        for key, part in zip(self.keys or range(len(self.parts)), self.parts, strict=True):
            yield from ((key, *path) for path in part.paths())


class Interface(Settings):
    fields: tuple[ObservationField, ...]
    action: ActionPart
    mask: FieldPath | None = None

    @classmethod
    def of(
        cls,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        obs_keys: Sequence[str] | None = None,
        action_mask: str | None = None,
        *,
        frames: int | None = None,
        legacy: bool = False,
    ) -> "Interface":
        """Describe two spaces. Nested keys are dotted. Raises ValueError, naming the field, if one cannot be used.

        `frames` is how many observations a wrapper has stacked. `legacy` describes the spaces as the first release
        did, which is how its saved policies still read them.
        """
        leaves = dict(_observation_leaves(observation_space, ()))
        action = _describe_action(action_space, legacy)
        mask = None
        if action_mask is not None:
            mask = _paths_under(action_mask, list(leaves), "action_mask")[0]
            choices = sum(sum(leaf.sizes) for leaf in action.leaves())
            if prod(leaves[mask].shape or ()) != choices or not choices:
                raise ValueError(f"action_mask '{action_mask}' needs one entry for each of {choices} discrete choices.")
        if obs_keys is None:
            paths = [path for path in leaves if path != mask]
        else:
            wanted = {path for key in obs_keys for path in _paths_under(key, list(leaves), "obs_keys")}
            paths = [path for path in leaves if path in wanted]
        if not paths:
            raise ValueError("The observation has no field left to use. List at least one in obs_keys.")
        fields = tuple(_describe_field(path, leaves[path], frames, legacy) for path in paths)
        return cls(fields=fields, action=action, mask=mask)

    @cached_property
    def vector_fields(self) -> tuple[ObservationField, ...]:
        return tuple(field for field in self.fields if field.kind != "image")

    @cached_property
    def image_fields(self) -> tuple[ObservationField, ...]:
        return tuple(field for field in self.fields if field.kind == "image")

    @cached_property
    def choice_sizes(self) -> tuple[int, ...]:
        return tuple(size for leaf in self.action.leaves() for size in leaf.sizes)

    @cached_property
    def continuous_size(self) -> int:
        return sum(len(leaf.low) for leaf in self.action.leaves())

    @property
    def action_width(self) -> int:
        return len(self.choice_sizes) + self.continuous_size

    @property
    def mask_width(self) -> int:
        return 0 if self.mask is None else sum(self.choice_sizes)

    @property
    def packed_specs(self) -> list[tuple[tuple[int, ...], str]]:
        """The shape, without the batch, and dtype of each array of a packed observation."""
        width = sum(field.width for field in self.vector_fields) + self.mask_width
        return [((width,), "float32"), *((field.shape, field.dtype) for field in self.image_fields)]

    def fits(self, other: "Interface") -> bool:
        """Whether a network made for one can act in the other."""
        ignored = {"fields": {"__all__": {"is_table"}}}
        return self.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)

    def pack(self, observations: Sequence[Any]) -> Packed:
        """Pack one observation per copy of the environment. Raises ValueError on a wrong shape, range or NaN."""
        count = len(observations)
        if self._symbol_count and {*map(type, observations)} == {int} and self._are_symbols(observations):
            return (np.array(observations, np.float32)[:, None],)  # the commonest case, in the hot loop of training
        columns = [_gather(field, observations).reshape(count, -1) for field in self.vector_fields]
        if self.mask is not None:
            columns.append(self._gather_mask(self.mask, observations))
        vector = columns[0] if len(columns) == 1 else np.hstack([np.zeros((count, 0), np.float32), *columns])
        return (vector, *(_gather(field, observations) for field in self.image_fields))

    def unbatch(self, batch: Any) -> list[Any]:
        """What `pack` takes, from a `VectorEnv`'s observations, in which each field starts with the batch."""
        paths = [*(field.path for field in self.fields), *filter(None, [self.mask])]

        def split(node: Any, below: list[FieldPath]) -> list[Any]:
            if below == [()] * len(below):
                return list(np.asarray(node))
            keys = dict.fromkeys(path[0] for path in below)
            columns = [split(node[key], [path[1:] for path in below if path[0] == key]) for key in keys]
            return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

        try:
            return split(batch, paths)
        except (LookupError, TypeError, ValueError) as error:
            names = ", ".join(_dotted(path) or "observation" for path in paths)
            raise ValueError(f"Give a list of observations, or a batch of one size for each of: {names}.") from error

    @cached_property
    def _symbol_count(self) -> int:
        """How many values the observation has if it is one `Discrete` that starts at 0, and otherwise 0."""
        field = self.fields[0]
        return field.sizes[0] if not (field.path or field.shape) and field.starts == (0,) else 0

    def _are_symbols(self, observations: Sequence[int]) -> bool:
        return min(observations) >= 0 and max(observations) < self._symbol_count

    def _gather_mask(self, path: FieldPath, observations: Sequence[Any]) -> np.ndarray:
        try:
            masks = np.array([_lookup(each, path) for each in observations], np.float32)
            return masks.reshape(len(observations), self.mask_width)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"'{_dotted(path)}' is missing or does not have {self.mask_width} entries.") from error

    def unpack_actions(self, packed: np.ndarray) -> list[Any]:
        """Turn `[copies, action_width]` into one action of the environment's own space per copy."""
        if self.action.kind == "categorical" and not self.action.shape and not self.action.starts[0]:
            return packed[:, 0].astype(np.int64).tolist()  # the commonest case, in the hot loop of training
        offsets = {"categorical": 0, "continuous": len(self.choice_sizes)}

        def unpack(part: ActionPart) -> list[Any]:
            if part.kind == "tuple":
                rows = zip(*map(unpack, part.parts), strict=True)
                return [dict(zip(part.keys, row, strict=True)) for row in rows] if part.keys else list(rows)
            start = offsets[part.kind]
            offsets[part.kind] = start + prod(part.shape)
            values = packed[:, start : offsets[part.kind]]
            values = values.astype(np.int64) + part.starts if part.kind == "categorical" else _to_bounds(values, part)
            values = values.astype(part.dtype).reshape(len(packed), *part.shape)
            if part.shape:
                return list(values)
            return values.tolist() if part.kind == "categorical" else [np.array(value) for value in values]

        return unpack(self.action)


def _dotted(path: FieldPath) -> str:
    return ".".join(map(str, path))


def _paths_under(key: str, paths: list[FieldPath], setting: str) -> list[FieldPath]:
    found = [path for path in paths if f"{_dotted(path)}.".startswith(f"{key}.")]
    if not found:
        names = [_dotted(path) for path in paths if path]
        known = f"It has: {', '.join(names)}." if names else "It is not a Dict or a Tuple."
        raise ValueError(f"{setting}: the observation has no field '{key}'. {known}{suggest(key, names)}")
    return found


def _observation_leaves(space: spaces.Space, path: FieldPath) -> Iterator[tuple[FieldPath, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from _observation_leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _observation_leaves(child, (*path, index))
    else:
        yield path, space


def _categories(space: spaces.Discrete | spaces.MultiDiscrete) -> dict[str, Any]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"shape": space.shape, "sizes": np.ravel(sizes).tolist(), "starts": np.ravel(space.start).tolist()}


def _describe_field(path: FieldPath, space: spaces.Space, frames: int | None, legacy: bool) -> ObservationField:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ObservationField(path=path, kind="categorical", **_categories(space))
    if isinstance(space, spaces.MultiBinary):
        return ObservationField(path=path, kind="binary", shape=space.shape)
    if isinstance(space, spaces.Box):
        is_bytes = space.dtype == np.uint8
        axis = (
            images.frame_height_axis(space.shape, is_bytes)
            if legacy
            else images.height_axis(space.shape, is_bytes, frames)
        )
        if axis is None:
            return ObservationField(path=path, kind="continuous", shape=space.shape)
        top = float(_bounds(space, legacy)[1].max())
        return ObservationField(
            path=path,
            kind="image",
            shape=space.shape,
            dtype="uint8" if is_bytes else "float32",
            image_max=top if 0 < top < np.inf and not (legacy and top > 255) else 1.0,
            height_axis=axis,
            is_table=not _holds_pixels(space),
        )
    raise ValueError(
        f"The observation field '{_dotted(path) or 'observation'}' is a {type(space).__name__}, which cannot be "
        "encoded. Pick other fields with obs_keys, or convert it with a wrapper."
    )


def _holds_pixels(space: spaces.Box) -> bool:
    return space.dtype in (np.uint8, np.uint16) or bool(np.abs(_bounds(space, legacy=False)).max() <= LARGEST_PIXEL)


def _describe_action(space: spaces.Space, legacy: bool) -> ActionPart:
    if isinstance(space, spaces.Tuple):
        return ActionPart(kind="tuple", parts=tuple(_describe_action(child, legacy) for child in space.spaces))
    if isinstance(space, spaces.Dict):
        parts = tuple(_describe_action(child, legacy) for child in space.values())
        return ActionPart(kind="tuple", parts=parts, keys=tuple(space.keys()))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ActionPart(kind="categorical", dtype=str(space.dtype), **_categories(space))
    if isinstance(space, spaces.MultiBinary):
        count = prod(space.shape)
        return ActionPart(kind="categorical", shape=space.shape, dtype="int8", sizes=(2,) * count, starts=(0,) * count)
    if isinstance(space, spaces.Box):
        low, high = ([float(x) if np.isfinite(x) else None for x in edge.flat] for edge in _bounds(space, legacy))
        return ActionPart(kind="continuous", shape=space.shape, dtype=str(space.dtype), low=low, high=high)
    raise ValueError(f"A {type(space).__name__} action space is not supported. Convert it with a wrapper.")


def _bounds(space: spaces.Box, legacy: bool) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper bounds, infinite where there is none. Gymnasium stores an integer's as its dtype's limit."""
    low, high = space.low.astype(float), space.high.astype(float)
    # The largest number of a wide dtype is also a common way to write "unbounded".
    dtype, largest = space.high.dtype, 1e30
    if dtype.kind in "iu" and not legacy:
        low, high = np.where(space.bounded_below, low, -np.inf), np.where(space.bounded_above, high, np.inf)
        largest = np.iinfo(dtype).max if dtype.itemsize >= 4 else np.inf
    return np.where(abs(low) < largest, low, -np.inf), np.where(abs(high) < largest, high, np.inf)


def _to_bounds(values: np.ndarray, part: ActionPart) -> np.ndarray:
    low, high = np.array(part.low, float), np.array(part.high, float)  # None becomes NaN, which fmin and fmax skip
    scaled = np.where(np.isnan(low + high), values, low + (values + 1) * (high - low) / 2)
    bounded = np.fmin(np.fmax(scaled, low), high)
    if np.dtype(part.dtype).kind == "i":  # an unbounded action would wrap around when it is cast
        bounded = np.clip(bounded, np.iinfo(part.dtype).min, np.iinfo(part.dtype).max)
    return bounded if np.dtype(part.dtype).kind == "f" else np.rint(bounded)


def _lookup(observation: Any, path: FieldPath) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _gather(field: ObservationField, observations: Sequence[Any]) -> np.ndarray:
    # Categories and bytes keep their own dtype until checked, because a cast would hide a value that does not fit.
    is_exact = field.kind == "categorical" or field.dtype == "uint8"
    try:
        values = [_lookup(each, field.path) for each in observations] if field.path else observations
        array = np.array(values, None if is_exact else np.float32)
        if array.dtype.kind not in "iuf":
            array = array.astype(float)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"'{field.name}' is missing or does not have the shape {field.shape}: {error}") from error
    if array.shape[1:] != field.shape:
        raise ValueError(f"'{field.name}' has the shape {array.shape[1:]}, but its space says {field.shape}.")
    if field.kind == "categorical":
        array = array.reshape(len(array), -1)
        if any(field.starts):
            array = array - field.starts
        if not _are_indices(array, field.sizes[0] if len(field.sizes) == 1 else field.sizes):
            raise ValueError(f"'{field.name}' holds NaN or a category outside its space.")
    elif field.dtype == "uint8":
        if array.dtype != np.uint8 and not _are_indices(array, 256):
            raise ValueError(f"'{field.name}' is uint8 by its space, but holds other than whole numbers from 0 to 255.")
    elif not np.isfinite(array).all():
        raise ValueError(f"'{field.name}' holds NaN or infinity.")
    return array.astype(field.dtype, copy=False)


def _are_indices(array: np.ndarray, sizes: int | tuple[int, ...]) -> bool:
    is_inside = array.min() >= 0 and (array.max() < sizes if isinstance(sizes, int) else (array < sizes).all())
    return bool(is_inside and (array.dtype.kind != "f" or (array == np.floor(array)).all()))
