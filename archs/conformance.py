"""The contract of a core, as checks that run on ours and on the user's own.

A sweep runs those on which right scores depend, through `check_for_training`. `check_core` runs them all.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args, get_origin

import keras
import numpy as np
from keras import ops
from pydantic import ValidationError

from archs import backend
from archs.backend import Tensor
from archs.core import Core, State, build_core
from archs.encoder import build_encoder
from archs.layers import held_layers, reshape
from archs.quiet import without_backend_logs
from archs.registry import core_class

BATCH = 3
TOLERANCE = 1e-3  # as a share of how much the outputs vary
STARTS = 8  # initial weights to try, where some give outputs that are not finite


class CoreUse(NamedTuple):
    """How a core is used. It need not work on another width, or on calls of another length than 1 and `length`."""

    width: int = 6
    length: int = 48
    activation: str = "linear"  # which its inputs have passed through
    least_steps: int = 96


class BrokenContract(AssertionError):
    """Its message names the check and the rule."""


def check_core(core: str | type[Core], **options: Any) -> None:
    """Print each check that the core passes with these options. Raise AssertionError at the first that it fails."""
    with without_backend_logs():
        backend.configure_gpus()
        core_type = core_class(core) if isinstance(core, str) else core
        subject = _finite_subject(core_type, options, CoreUse())
        for name, check in (_ON_ANY_OUTPUTS | {"finite": _finite} | _ON_FINITE_OUTPUTS | _OF_GOOD_FORM).items():
            _run(name, check, subject)
            print(f"{core_type.__name__} passed '{name}': {check.__doc__}")


def check_for_training(core_type: type[Core], options: dict[str, Any], setting: CoreUse) -> None:
    """Raise BrokenContract if the core's scores could be wrong. One that is never finite is left to diverge."""
    subject = _finite_subject(core_type, options, setting)
    for name, check in (_ON_ANY_OUTPUTS | (_ON_FINITE_OUTPUTS if subject.is_finite else {})).items():
        _run(name, check, subject)


def check_encoder(reference: str, shape: tuple[int, ...]) -> None:
    """The same for an encoder of observations of this shape, which is a core without a memory."""

    class Memoryless(Core):
        def build(self, input_shape: tuple[int | None, ...]) -> None:
            self.encoder = build_encoder(reference, shape)
            self.output_size = self.encoder.output_size

        def initial_state(self, batch_size: int) -> State:
            return ()

        def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
            return self.encoder.apply(reshape(x, (*x.shape[:2], *shape))), state

    check_for_training(Memoryless, {}, CoreUse(math.prod(shape), length=4, activation="sigmoid", least_steps=8))


class _Subject:
    """A core with perturbed weights, so that none hides behind a zero, and sequences with resets inside."""

    def __init__(
        self, core_type: type[Core], options: dict[str, Any], setting: CoreUse, seed: int = 0, noise: float = 0.05
    ) -> None:
        self.core_type, self.options, self.setting, self.seed, self.noise = core_type, options, setting, seed, noise
        backend.seed_everything(seed)
        self.core = build_core(core_type, options, setting.width)
        for weight in self.core.trainable_weights:
            weight.assign_add(np.random.normal(0, noise, weight.shape).astype(weight.dtype))
        self.weights = [backend.as_tensor(weight.numpy()) for weight in self.core.weights]
        # More than one call, and long enough for a window to fill.
        length, window = setting.length, min(self.core.reach(self.core.options) or 0, 1024)
        self.steps = steps = length * math.ceil(max(setting.least_steps, length + window + 1) / length)
        self.x = self.inputs(0)
        self.first = np.zeros((steps, BATCH), bool)
        self.first[0] = self.first[[steps // 5, steps // 5 + 1, steps * 5 // 6], 1] = True
        self.first[[steps // 13, length, steps - 1], 2] = True
        self._traced = backend.trace(self.call)

    def with_options(self, options: dict[str, Any]) -> "_Subject":
        return _Subject(self.core_type, options, self.setting, self.seed, self.noise)

    def inputs(self, seed: int) -> np.ndarray:
        drawn = np.random.default_rng(seed).standard_normal((self.steps, BATCH, self.setting.width), np.float32)
        return np.array(keras.activations.get(self.setting.activation)(drawn))

    def using(self, weights: list[Tensor]) -> keras.StatelessScope:
        return keras.StatelessScope(list(zip(self.core.weights, weights, strict=True)))

    def start(self) -> State:
        with self.using(self.weights):
            return tuple(self.core.refresh(tuple(map(ops.convert_to_tensor, self.core.initial_state(BATCH)))))

    def call(self, weights: list[Tensor], x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        """As the engines do it: training refreshes the state before each sequence, and acting does not."""
        with self.using(weights):
            outputs, state = self.core.unroll(x, first, self.core.refresh(state) if x.shape[0] > 1 else state)
        return outputs, tuple(state)

    def run(
        self, x: np.ndarray, first: np.ndarray, stride: int | None = None, state: State | None = None
    ) -> tuple[np.ndarray, State]:
        stride, state, pieces = stride or self.setting.length, state or self.start(), []
        for t in range(0, len(x), stride):
            piece, state = self._traced(self.weights, x[t : t + stride], first[t : t + stride], state)
            pieces.append(np.asarray(piece, np.float32))
        return np.concatenate(pieces), state

    @cached_property
    def expected(self) -> np.ndarray:
        return self.run(self.x, self.first)[0]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.expected).all())

    @cached_property
    def magnified(self) -> float:
        """How far this core can carry an error of rounding: ten times the effect of a far larger one in its inputs."""
        nudge = 1e-5 * np.random.default_rng(0).standard_normal(self.x.shape, np.float32)
        return 10 * np.nan_to_num(np.abs(self.run(self.x * (1 + nudge), self.first)[0] - self.expected)).max()

    def gives(self, outputs: np.ndarray, where: Any = ..., same_arithmetic: bool = False) -> bool:
        """Whether these are the expected outputs at `where`, up to rounding at the scale of this core's outputs.

        A chaotic core magnifies rounding until nothing can be told, but has little to magnify with `same_arithmetic`.
        """
        spread = np.abs(self.expected - self.expected.mean(axis=(0, 1))).max()
        magnified = min(self.magnified, 0.05 * spread) if same_arithmetic else self.magnified
        tolerance = TOLERANCE * spread + magnified + 1e-6 * np.abs(self.expected).max()
        return bool(np.all(np.abs(outputs - self.expected[where]) <= tolerance))

    @cached_property
    def gradients(self) -> list[Any]:
        variables, length = self.core.trainable_weights, self.setting.length
        x, first = backend.as_tensor(self.x[:length]), backend.as_tensor(self.first[:length])

        def loss(weights: list[Any]) -> tuple[Any, None]:
            with keras.StatelessScope(list(zip(variables, weights, strict=True))):
                outputs, _ = self.core.unroll(x, first, self.core.refresh(self.core.initial_state(BATCH)))
            return ops.sum(outputs * np.random.default_rng(1).standard_normal(outputs.shape, np.float32)), None

        weights = [backend.as_tensor(variable.numpy()) for variable in variables]
        return backend.gradient(loss, weights)[0] if weights else []


def _finite_subject(core_type: type[Core], options: dict[str, Any], setting: CoreUse) -> _Subject:
    """Outputs that are not finite equal nothing, and would fail a check for the wrong reason. Checks the shapes."""
    for seed in range(STARTS):
        # The perturbation may itself be what takes a weight out of its range.
        subject = _Subject(core_type, options, setting, seed, noise=0.05 if seed < 2 else 0)
        _run("shapes", _shapes, subject)
        if subject.is_finite:
            break
    return subject


def _run(name: str, check: Callable[[_Subject], None], subject: _Subject) -> None:
    try:
        check(subject)
    except BrokenContract as broken:
        raise BrokenContract(f"The check '{name}' failed. {broken}") from None
    except Exception as error:
        error.add_note(f"In the check '{name}'.")
        raise


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise BrokenContract(rule)


def _shapes(subject: _Subject) -> None:
    """The outputs and the state have their shapes."""
    start, one = subject.start(), subject.core.initial_state(1)
    is_batch_first = [tuple(part.shape) for part in start] == [(BATCH, *part.shape[1:]) for part in one]
    _require(is_batch_first, "The first axis of each part of the state must be the batch.")
    for length in (subject.setting.length, 1):
        outputs, state = subject.run(subject.x[:length], subject.first[:length], length)
        wanted = (length, BATCH, subject.core.output_size)
        _require(outputs.shape == wanted, f"The output must be [T, B, output_size]: {wanted}, not {outputs.shape}.")
        before, after = ([(tuple(part.shape), ops.dtype(part)) for part in each] for each in (start, state))
        _require(before == after, f"The state must keep its shapes and types, but {before} became {after}.")


def _layers(subject: _Subject) -> None:
    """A call changes no variable."""
    core, x, first, start = subject.core, subject.x[:1], subject.first[:1], subject.start()
    changed: set[int] = set()

    def step() -> None:
        with keras.StatelessScope() as scope:
            core.unroll(backend.as_tensor(x), backend.as_tensor(first), start)
        changed.update(id(variable) for variable in core.variables if scope.get_current_value(variable) is not None)

    backend.dry_run(step)
    for layer in held_layers(core):
        for variable in (variable for variable in layer.variables if id(variable) in changed):
            raise BrokenContract(
                f"{type(layer).__name__} changes its '{variable.name}' as it runs. Running statistics and noise cannot "
                "work, since training must compute just what acting did. Call layers without training=True, and keep "
                "what changes in the state."
            )


def _finite(subject: _Subject) -> None:
    """The outputs are finite."""
    _require(subject.is_finite, f"The outputs are not finite, from any of {STARTS} initial weights.")


def _repeats(subject: _Subject) -> None:
    """Equal calls give equal outputs."""
    again = subject.run(subject.x, subject.first)[0]
    rule = "Equal calls must give equal outputs, so a core may draw no noise."
    _require(subject.gives(again, same_arithmetic=True), rule)


def _future(subject: _Subject) -> None:
    """Nothing in the future changes an output."""
    length = subject.setting.length
    for t in {1, length // 2 + 1, length - 1, length + length // 3} - {0}:
        x, first = subject.x.copy(), subject.first.copy()
        x[t:], first[t:] = subject.inputs(1)[t:], ~first[t:]
        is_unchanged = subject.gives(subject.run(x, first)[0][:t], np.s_[:t], same_arithmetic=True)
        _require(is_unchanged, "Nothing in the future may change an output, but a later step of the same call does.")


def _copies(subject: _Subject) -> None:
    """No sequence of a batch changes another."""
    for copy in range(BATCH):
        x, first = subject.inputs(1), np.roll(subject.first, 3, axis=0) | subject.first[:, :1]
        x[:, copy], first[:, copy] = subject.x[:, copy], subject.first[:, copy]
        is_unchanged = subject.gives(subject.run(x, first)[0][:, copy], np.s_[:, copy], same_arithmetic=True)
        _require(is_unchanged, "One sequence of a batch may not change another.")


def _episodes(subject: _Subject) -> None:
    """Nothing before a reset changes an output."""
    for t, copy in np.argwhere(subject.first[1:]) + np.array([1, 0]):
        outputs, _ = subject.run(np.roll(subject.x, -t, axis=0), np.roll(subject.first, -t, axis=0))
        _require(subject.gives(outputs[:-t, copy], np.s_[t:, copy]), "Nothing before a reset may change an output.")
    _, used = subject.run(subject.inputs(1), subject.first)
    again, _ = subject.run(subject.x, subject.first, state=used)
    _require(subject.gives(again, same_arithmetic=True), "A reset must wipe the state.")


def _steps(subject: _Subject) -> None:
    """Single steps equal one long call."""
    _require(subject.gives(subject.run(subject.x, subject.first, 1)[0]), "Single steps must equal one long call.")


def _saving(subject: _Subject) -> None:
    """The weights hold all that the core learns or draws."""
    other = _Subject(subject.core_type, subject.options, subject.setting, subject.seed + 1)
    rule = "All that a core learns or draws must be in its weights. Make them, and any layers, in `build`."
    _require([tuple(w.shape) for w in other.weights] == [tuple(w.shape) for w in subject.weights], rule)
    other.weights = subject.weights
    _require(subject.gives(other.expected, same_arithmetic=True), rule)


def _compiled(subject: _Subject) -> None:
    """The state is float32, and compiled equals eager."""
    length, start = subject.setting.length, subject.start()
    _require(all(ops.dtype(part) == "float32" for part in start), "The state must be float32.")
    arguments: Any = (subject.weights, *map(backend.as_tensor, (subject.x[:length], subject.first[:length])), start)
    for call in (backend.jit(subject.call), subject.call):
        _require(subject.gives(np.asarray(call(*arguments)[0]), np.s_[:length]), "Compiled must equal eager.")


def _gradients(subject: _Subject) -> None:
    """A finite gradient reaches every weight."""
    for weight, gradient in zip(subject.core.trainable_weights, subject.gradients, strict=True):
        _require(np.any(gradient), f"No gradient reaches the weight '{weight.name}'.")
        _require(np.isfinite(gradient).all(), f"The gradient of the weight '{weight.name}' is not finite.")


def _options(subject: _Subject) -> None:
    """Every option changes the output or the update."""
    settings, length = subject.core.options, subject.setting.length
    for key, field in type(settings).model_fields.items():
        valid = list(_valid_changes(subject, key, _other_values(field.annotation, getattr(settings, key))))
        for options in valid if get_origin(field.annotation) is Literal else valid[:1]:
            other = subject.with_options(options)
            changed = not _same(other.run(subject.x[:length], subject.first[:length])[0], subject.expected[:length])
            changed = changed or not all(map(_same, other.gradients, subject.gradients))
            _require(changed, f"The option {key}={options[key]!r} changes neither the output nor the update.")


# In the order that names a fault best: a core that reads the future also fails `steps`.
_ON_ANY_OUTPUTS = {"shapes": _shapes, "layers": _layers}
_ON_FINITE_OUTPUTS = {
    "repeats": _repeats,
    "future": _future,
    "copies": _copies,
    "steps": _steps,
    "episodes": _episodes,
    "saving": _saving,
}
_OF_GOOD_FORM = {"compiled": _compiled, "gradients": _gradients, "options": _options}


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=2e-4, atol=2e-4)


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
