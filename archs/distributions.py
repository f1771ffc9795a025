"""The action distribution: independent categoricals, then a diagonal Gaussian.

`logits` hold each categorical's logits, the means, then the log deviations. Actions are packed as in `archs.interface`.
"""

import math

from keras import ops

from archs.backend import Tensor
from archs.interface import Interface

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


class ActionDistribution:
    def __init__(self, interface: Interface) -> None:
        self.sizes, self.continuous = interface.choice_sizes, interface.continuous_size
        self.choices = sum(self.sizes)
        self.noise_size = self.choices + self.continuous

    def shape_noise(self, uniform: Tensor) -> Tensor:
        """Uniform `[..., noise_size]` to the Gumbel and Gaussian noise that `sample` takes."""
        uniform = ops.clip(uniform, 1e-7, 1 - 1e-7)
        gumbel = -ops.log(-ops.log(uniform[..., : self.choices]))
        if not self.continuous:
            return gumbel
        return ops.concatenate([gumbel, math.sqrt(2) * ops.erfinv(2 * uniform[..., self.choices :] - 1)], axis=-1)

    def sample(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Zero noise gives the likeliest action."""
        parts = [
            ops.cast(ops.argmax(scores + gumbel, axis=-1, keepdims=True), "float32")
            for scores, gumbel in zip(self._categoricals(logits), self._categoricals(noise), strict=True)
        ]
        if self.continuous:
            mean, log_std = self._gaussian(logits)
            parts.append(mean + ops.exp(log_std) * noise[..., self.choices :])
        return ops.concatenate(parts, axis=-1)

    def probabilities(self, logits: Tensor) -> Tensor:
        """Of each discrete choice, one categorical after another."""
        return ops.concatenate([logits[..., :0], *map(ops.softmax, self._categoricals(logits))], axis=-1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        terms = [
            ops.sum(ops.log_softmax(scores) * one_hot(action[..., index], self.sizes[index]), axis=-1)
            for index, scores in enumerate(self._categoricals(logits))
        ]
        if self.continuous:
            mean, log_std = self._gaussian(logits)
            distance = (action[..., len(self.sizes) :] - mean) * ops.exp(-log_std)
            terms.append(ops.sum(-0.5 * ops.square(distance) - log_std - LOG_SQRT_TAU, axis=-1))
        return sum(terms[1:], terms[0])

    def entropy(self, logits: Tensor) -> Tensor:
        log_probs = map(ops.log_softmax, self._categoricals(logits))
        terms = [-ops.sum(ops.exp(log_prob) * log_prob, axis=-1) for log_prob in log_probs]
        if self.continuous:
            terms.append(ops.sum(self._gaussian(logits)[1] + 0.5 + LOG_SQRT_TAU, axis=-1))
        return sum(terms[1:], terms[0])

    def divergence(self, old_logits: Tensor, logits: Tensor) -> Tensor:
        """KL(old || new)."""
        pairs = zip(*(map(ops.log_softmax, self._categoricals(x)) for x in (old_logits, logits)), strict=True)
        terms = [ops.sum(ops.exp(old) * (old - new), axis=-1) for old, new in pairs]
        if self.continuous:
            (old_mean, old_log_std), (mean, log_std) = self._gaussian(old_logits), self._gaussian(logits)
            spread = (ops.exp(2 * old_log_std) + ops.square(old_mean - mean)) * ops.exp(-2 * log_std)
            terms.append(ops.sum(log_std - old_log_std + 0.5 * (spread - 1), axis=-1))
        return sum(terms[1:], terms[0])

    def features(self, action: Tensor) -> Tensor:
        """An action as a network's input, `[..., noise_size]`: one-hot choices, then the continuous values."""
        parts = [one_hot(action[..., index], size) for index, size in enumerate(self.sizes)]
        return ops.concatenate([*parts, action[..., len(self.sizes) :]], axis=-1)

    def _categoricals(self, x: Tensor) -> list[Tensor]:
        return [x[..., sum(self.sizes[:index]) : sum(self.sizes[: index + 1])] for index in range(len(self.sizes))]

    def _gaussian(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        return logits[..., self.choices : self.noise_size], logits[..., self.noise_size :]


def one_hot(index: Tensor, size: int) -> Tensor:
    return ops.cast(ops.expand_dims(index, -1) == ops.arange(size, dtype="float32"), "float32")
