"""Encoder, memory core and heads. Only the core differs between architectures."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from math import prod
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from archs.backend import Tensor
from archs.core import State, build_core
from archs.distributions import ActionDistribution, one_hot
from archs.encoder import build_encoder, encoder_class
from archs.initializers import ColumnNormal, Orthogonal, scaled_draw
from archs.layers import DenseStack, Linear, Module, held_layers, keep_factor, named_variables, recent_steps, reshape
from archs.options import Initializer
from archs.registry import CORE_NAMES, core_class
from archs.spec import NetworkSpec
from archs.vision import ImageEncoder

FORBIDDEN_LOGIT = -1e9
OBSERVATION_CLIP = 10.0


class Inputs(NamedTuple):
    """Sequences, `[T, B, ...]`. The previous action and reward are ignored where `first` is true, by default."""

    observation: tuple[Tensor, ...]
    prev_action: Tensor
    prev_reward: Tensor
    first: Tensor


class Outputs(NamedTuple):
    logits: Tensor
    value: Tensor


Substitutes = Mapping[type, type]  # for some of the network's plain classes, a subclass to use in its place


class Tower(Module):
    """From the inputs to what the heads read: convolutions, the encoder, the core, and the layers after it."""

    def __init__(self, spec: NetworkSpec, vector_size: int, substitutes: Substitutes) -> None:
        super().__init__()
        model = spec.model
        image_encoder = substitutes.get(ImageEncoder, ImageEncoder)
        undivided = model.model_copy(update={"image_max": 1.0})
        self.vision = [
            image_encoder(field, undivided if field in spec.standardized_tables else model)
            for field in spec.interface.image_fields
        ]
        self.own = build_encoder(model.encoder, (observed_size(spec),)) if model.encoder and not self.vision else None
        inputs = vector_size + sum(encoder.output_size for encoder in self.vision)
        inputs += 0 if self.own is None else self.own.output_size - observed_size(spec)
        self.encoder = DenseStack(inputs, model.fcnet_hiddens, model.fcnet_activation, model.fcnet_last_activation)
        core_type = core_class(spec.core)
        self.core = build_core(substitutes.get(core_type, core_type), spec.core_options, self.encoder.output_size)
        self.core_activation = keras.activations.get(model.core_activation)
        self.after = DenseStack(self.core.output_size, model.post_fcnet_hiddens, model.fcnet_activation)
        self.state_count = len(self.core.initial_state(1))
        self.built = True

    def unroll(
        self, vectors: list[Tensor], history: list[Tensor], images: list[Tensor], first: Tensor, state: State
    ) -> tuple[Tensor, State]:
        if self.own is not None:
            vectors = [self.own.apply(ops.concatenate(vectors, axis=-1))]
        seen = [encoder.apply(image) for encoder, image in zip(self.vision, images, strict=True)]
        x, state = self.core.unroll(self.encode(ops.concatenate([*vectors, *history, *seen], axis=-1)), first, state)
        return self.after.apply(self.core_activation(x)), tuple(state)

    def encode(self, x: Tensor) -> Tensor:
        return self.encoder.apply(x)


class Network(Module):
    """Its state is each tower's, then the recent actions and rewards, then the clock of `carry_state: false`."""

    def __init__(self, spec: NetworkSpec, substitutes: Substitutes | None = None) -> None:
        super().__init__()
        interface, model, substitutes = spec.interface, spec.model, substitutes or {}
        if model.conv_filters and not interface.image_fields:
            raise ValueError("conv_filters needs an image (height x width x channels), but this observation is flat.")
        if model.conv_filters and model.encoder:
            raise ValueError("encoder takes the place of conv_filters, so give only one of the two.")
        self.spec = spec
        self.distribution = ActionDistribution(interface)
        if spec.normalize_obs:
            width = (spec.moments_size,)
            self.obs_mean = self.add_weight(width, "zeros", trainable=False, name="obs_mean")
            self.obs_std = self.add_weight(width, "ones", trainable=False, name="obs_std")
        vector_size = observed_size(spec) + model.prev_actions * self.distribution.noise_size + model.prev_rewards
        tower = substitutes.get(Tower, Tower)
        self.towers = [tower(spec, vector_size, substitutes) for _ in range(1 if model.vf_share_layers else 2)]
        self.policy_layers, self.value_layers = (
            DenseStack(self.towers[0].after.output_size, model.head_hiddens, model.fcnet_activation) for _ in range(2)
        )
        features = self.policy_layers.output_size
        self.policy_head = Linear(features, self.distribution.noise_size, ColumnNormal(model.policy_gain))
        self.value_head = Linear(features, 1, ColumnNormal(1.0))
        if interface.continuous_size:
            self.log_std = self.add_weight((interface.continuous_size,), "zeros", name="log_std")
        self.built = True
        for layer in held_layers(self):
            if isinstance(layer, Module):
                layer.product_dtype = spec.precision
        if model.orthogonal_gain is not None:
            self._start_orthogonal(model.orthogonal_gain)
        for rule in model.initializers or ():
            self._start_matching(*rule)

    @property
    def param_count(self) -> int:
        return sum(int(np.prod(weight.shape)) for weight in self.trainable_weights)

    def initial_state(self, batch_size: int) -> State:
        model = self.spec.model
        state = [part for tower in self.towers for part in tower.core.initial_state(batch_size)]
        for count, width in ((model.prev_actions, self.distribution.noise_size), (model.prev_rewards, 1)):
            if count > 1:
                state.append(ops.zeros((batch_size, count - 1, width)))
        if not model.carry_state:
            state.append(ops.zeros((batch_size, 1)))
        return tuple(state)

    def refresh(self, state: State) -> State:
        of_towers, rest = self._split(state)
        fresh = (tower.core.refresh(own) for tower, own in zip(self.towers, of_towers, strict=True))
        return (*(part for own in fresh for part in own), *rest)

    def unroll(self, inputs: Inputs, state: State, wipe: Tensor | None = None) -> tuple[Outputs, State]:
        """`wipe`, `[T, B]`, clears the memory, recent actions and rewards included, at further steps."""
        of_towers, rest = self._split(state)
        vector, model = inputs.observation[0], self.spec.model
        forgets = inputs.first if model.reset_history else ops.zeros_like(inputs.first)
        history, next_rest = self._history(inputs, forgets if wipe is None else forgets | wipe, rest)
        scaled, *images = self._standardized(inputs.observation)
        vectors = self._encode_vector(vector, scaled)

        first = inputs.first if model.reset_state else ops.zeros_like(inputs.first)
        if not model.carry_state:
            length, period = first.shape[0], self.spec.max_seq_len
            clock = ops.transpose(rest[-1]) + np.arange(length, dtype="float32")[:, None]
            first = ops.logical_or(first, clock % period == 0)
            next_rest.append((rest[-1] + length) % period)
        if wipe is not None:
            first = ops.logical_or(first, wipe)

        results = [
            t.unroll(vectors, history, images, first, own) for t, own in zip(self.towers, of_towers, strict=True)
        ]
        scores = self.policy_head.apply(self.policy_layers.apply(results[0][0]))
        value = self.value_head.apply(self.value_layers.apply(results[-1][0]))
        outputs = Outputs(self._logits(scores, vector), ops.squeeze(value, -1))
        return outputs, (*(part for _, own in results for part in own), *next_rest)

    def _split(self, state: State) -> tuple[list[State], State]:
        count = self.towers[0].state_count
        of_towers = [tuple(state[index * count : (index + 1) * count]) for index in range(len(self.towers))]
        return of_towers, tuple(state[len(self.towers) * count :])

    def _standardized(self, observation: tuple[Tensor, ...]) -> list[Tensor]:
        parts, start = list(observation), 0
        for index in standardized_parts(self.spec):
            shape = self.spec.interface.packed_specs[index][0]
            own = slice(start, start + prod(shape))
            mean, deviation = (reshape(moment[own], shape) for moment in (self.obs_mean, self.obs_std))
            parts[index] = ops.clip((parts[index] - mean) / deviation, -OBSERVATION_CLIP, OBSERVATION_CLIP)
            start = own.stop
        return parts

    def _encode_vector(self, vector: Tensor, scaled: Tensor) -> list[Tensor]:
        parts, start = [], 0
        for field in self.spec.interface.vector_fields:
            columns = (scaled if field.kind == "continuous" else vector)[..., start : start + field.width]
            start += field.width
            if field.kind != "categorical":
                parts.append(columns)
            elif len(set(field.sizes)) == 1:
                parts.append(reshape(one_hot(columns, field.sizes[0]), (*vector.shape[:2], sum(field.sizes))))
            else:
                parts += [one_hot(columns[..., index], size) for index, size in enumerate(field.sizes)]
        return parts

    def _history(self, inputs: Inputs, first: Tensor, pasts: State) -> tuple[list[Tensor], list[Tensor]]:
        model = self.spec.model
        latest: list[tuple[int, Any]] = []
        if model.prev_actions:
            latest.append((model.prev_actions, self.distribution.features(inputs.prev_action)))
        if model.prev_rewards:
            latest.append((model.prev_rewards, ops.expand_dims(inputs.prev_reward, -1)))
        features: list[Tensor] = []
        next_pasts: list[Tensor] = []
        for count, x in latest:
            x = x * keep_factor(first)
            if count > 1:
                x, past = recent_steps(x, first, pasts[len(next_pasts)])
                next_pasts.append(past)
            features.append(x)
        return features, next_pasts

    def _logits(self, logits: Tensor, vector: Tensor) -> Tensor:
        interface = self.spec.interface
        if interface.mask is not None:
            padding = [(0, 0), (0, 0), (0, interface.continuous_size)]
            forbidden = ops.pad(vector[..., -interface.mask_width :] == 0, padding, constant_values=False)
            logits = ops.where(forbidden, FORBIDDEN_LOGIT, logits)
        if interface.continuous_size:
            log_std = ops.zeros_like(logits[..., -interface.continuous_size :]) + self.log_std
            logits = ops.concatenate([logits, log_std], axis=-1)
        return logits

    def _start_orthogonal(self, gain: float) -> None:
        gains = {id(self.policy_head.kernel): self.spec.model.policy_gain, id(self.value_head.kernel): 1.0}
        for weight in self.trainable_weights:
            if weight.name.endswith("bias"):
                weight.assign(ops.zeros(weight.shape))
            elif len(weight.shape) > 1:
                weight.assign(Orthogonal(gains.get(id(weight), gain))(weight.shape))

    def _start_matching(self, pattern: str, initializer: Initializer, scale: float) -> None:
        weights = {name: weight for name, weight in named_variables(self) if weight.trainable}
        if not (matching := [name for name in weights if fnmatchcase(name, pattern)]):
            raise ValueError(f"initializers: '{pattern}' matches no weight. They are {', '.join(weights)}.")
        for name in matching:
            weights[name].assign(scaled_draw(initializer, scale, tuple(weights[name].shape)))


def classes_of(spec: NetworkSpec) -> tuple[type | None, ...]:
    """For the key of a cache, because a user's file may change between two sweeps in one process."""
    return core_class(spec.core), encoder_class(spec.model.encoder) if spec.model.encoder else None


def has_user_code(spec: NetworkSpec) -> bool:
    return spec.core not in CORE_NAMES or spec.model.encoder is not None


def standardized_parts(spec: NetworkSpec) -> list[int]:
    """The arrays of a packed observation that `normalize_obs` standardises, in the order of their moments."""
    images = enumerate(spec.interface.image_fields, start=1)
    return [0, *(index for index, field in images if field in spec.standardized_tables)] if spec.normalize_obs else []


def observed_size(spec: NetworkSpec) -> int:
    """The width of the observation without its images, once categories are one-hot."""
    return sum(sum(field.sizes) or field.width for field in spec.interface.vector_fields)
