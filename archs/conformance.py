"""The contract of a core, as checks that run on ours and on the user's own."""

import io
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import keras
import numpy as np
from keras import ops
from pydantic import ValidationError

from archs import backend
from archs.core import Core, State
from archs.registry import core_class

LENGTH, BATCH, WIDTH = 48, 3, 6
TOLERANCE = 2e-4


def check_core(core: str | type[Core], **options: Any) -> None:
    """Raise AssertionError, saying which rule is broken, unless the core keeps the contract with these options."""
    subject = _Subject(core_class(core) if isinstance(core, str) else core, options)
    for check in (_shapes, _steps, _isolation, _compiled, _round_trip, _gradients, _options):
        check(subject)


class _Subject:
    """A core with perturbed weights, so that none hides behind a zero, and a sequence with resets inside."""

    def __init__(self, core_type: type[Core], options: dict[str, Any], seed: int = 0) -> None:
        self.core_type, self.options = core_type, options
        backend.seed_everything(seed)
        self.core = core_type(core_type.Options(**options))
        self.core.build((None, None, WIDTH))
        for weight in self.core.trainable_weights:
            weight.assign_add(np.random.normal(0, 0.05, weight.shape).astype("float32"))
        self.x = np.random.default_rng(0).standard_normal((LENGTH, BATCH, WIDTH), np.float32)
        self.first = np.zeros((LENGTH, BATCH), bool)
        self.first[0] = self.first[[20, 21, 40], 1] = self.first[[7, LENGTH - 1], 2] = True
        self.unroll = backend.trace(self.core.unroll)

    def start(self) -> State:
        return tuple(self.core.refresh(self.core.initial_state(BATCH)))

    def outputs(self, x: np.ndarray | None = None) -> np.ndarray:
        return np.asarray(self.unroll(self.x if x is None else x, self.first, self.start())[0])

    def gradients(self) -> list[Any]:
        variables = self.core.trainable_weights

        def loss(weights: list[Any]) -> tuple[Any, None]:
            with keras.StatelessScope(list(zip(variables, weights, strict=True))):
                outputs, _ = self.core.unroll(backend.as_tensor(self.x), backend.as_tensor(self.first), self.start())
            return ops.sum(outputs * np.random.default_rng(1).standard_normal(outputs.shape, np.float32)), None

        weights = [backend.as_tensor(variable.numpy()) for variable in variables]
        return backend.gradient(loss, weights)[0] if weights else []


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=TOLERANCE, atol=TOLERANCE)


def _shapes(subject: _Subject) -> None:
    start = subject.start()
    outputs, state = subject.unroll(subject.x, subject.first, start)
    _require(outputs.shape == (LENGTH, BATCH, subject.core.output_size), "The output must be [T, B, output_size].")
    _require(all(s.shape[0] == BATCH and ops.dtype(s) == "float32" for s in start), "A state is batch-first float32.")
    _require([s.shape for s in state] == [s.shape for s in start], "The state must keep its shapes.")


def _steps(subject: _Subject) -> None:
    for stride in (1, LENGTH // 2):
        state, pieces = subject.start(), []
        for t in range(0, LENGTH, stride):
            state = tuple(subject.core.refresh(state)) if t == LENGTH // 2 else state
            piece, state = subject.unroll(subject.x[t : t + stride], subject.first[t : t + stride], tuple(state))
            pieces.append(piece)
        _require(_same(np.concatenate(pieces), subject.outputs()), f"Calls of {stride} steps must equal one long call.")


def _isolation(subject: _Subject) -> None:
    expected = subject.outputs()
    past, future = subject.x.copy(), subject.x.copy()
    past[:21, 1] += 1
    future[30:] += 1
    changed = subject.outputs(past)
    _require(_same(changed[21:, 1], expected[21:, 1]), "Nothing before a reset may change an output.")
    _require(_same(changed[:, ::2], expected[:, ::2]), "One sequence of a batch may not change another.")
    _require(_same(subject.outputs(future)[:30], expected[:30]), "Nothing in the future may change an output.")
    _, used = subject.unroll(future, subject.first, subject.start())
    _require(_same(subject.unroll(subject.x, subject.first, tuple(used))[0], expected), "A reset must wipe the state.")


def _compiled(subject: _Subject) -> None:
    arguments = (backend.as_tensor(subject.x), backend.as_tensor(subject.first), subject.start())
    compiled = backend.jit(subject.core.unroll)
    _require(_same(compiled(*arguments)[0], subject.core.unroll(*arguments)[0]), "Compiled must equal eager.")


def _round_trip(subject: _Subject) -> None:
    file = io.BytesIO()
    np.savez(file, *subject.core.get_weights())
    file.seek(0)
    other = _Subject(subject.core_type, subject.options, seed=1)
    other.core.set_weights(list(np.load(file).values()))
    _require(_same(other.outputs(), subject.outputs()), "All that a core learns or draws must be in its weights.")


def _gradients(subject: _Subject) -> None:
    for weight, gradient in zip(subject.core.trainable_weights, subject.gradients(), strict=True):
        _require(np.any(gradient), f"No gradient reaches the weight '{weight.name}'.")
        _require(np.isfinite(gradient).all(), f"The gradient of the weight '{weight.name}' is not finite.")


def _options(subject: _Subject) -> None:
    settings = subject.core.options
    for key, field in type(settings).model_fields.items():
        valid = list(_valid_changes(subject, key, _other_values(field.annotation, getattr(settings, key))))
        for options in valid if get_origin(field.annotation) is Literal else valid[:1]:
            other = _Subject(subject.core_type, options)
            changed = not _same(other.outputs(), subject.outputs())
            changed = changed or not all(map(_same, other.gradients(), subject.gradients()))
            _require(changed, f"The option {key}={options[key]!r} changes neither the output nor the update.")


def _valid_changes(subject: _Subject, key: str, values: list[Any]) -> Iterator[dict[str, Any]]:
    for value in values:
        try:
            subject.core_type.Options(**subject.options | {key: value})
        except ValidationError:
            continue
        yield subject.options | {key: value}


def _other_values(annotation: Any, value: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if choice != value]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [other for other in (2 * value, value + 1, value * 0.75, value - 1) if other != value]
    return [5, 0.5, True] if value is None else []
