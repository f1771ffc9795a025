"""PPO's advantages, loss and diagnostics as pure functions."""

from keras import ops

from archs.backend import Tensor, scan


def advantages(r_t: Tensor, v_t: Tensor, v_next: Tensor, ended_t: Tensor, gamma: Tensor, lambda_: Tensor) -> Tensor:
    """Generalised advantage estimation (Schulman et al., 2016) on `[T, B]` sequences.

    A_t = r_t + gamma v_next - v_t + gamma lambda A_(t+1), where the last term stops at an episode's end.
    `v_next` is 0 after a terminal step, and the value of the final observation at a time limit.
    """

    def step(later: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor]]:
        advantage = inputs[0] + inputs[1] * later
        return advantage, (advantage,)

    errors = r_t + gamma * v_next - v_t
    carried = gamma * lambda_ * (1 - ops.cast(ended_t, "float32"))
    return scan(step, ops.zeros_like(errors[0]), (errors, carried), reverse=True)[1][0]


def standardized(x: Tensor, among: Tensor | None = None) -> Tensor:
    """By the mean and deviation of `among`, or of `x` itself."""
    among = x if among is None else among
    return (x - ops.mean(among)) / (ops.std(among) + 1e-8)


def policy_loss(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """-mean(min(ratio A, clip(ratio) A)) (Schulman et al., 2017)."""
    ratio = ops.exp(log_prob - old_log_prob)
    return -ops.mean(ops.minimum(ratio * advantage, ops.clip(ratio, 1 - clip, 1 + clip) * advantage))


def value_loss(value: Tensor, old_value: Tensor, target: Tensor, error_cap: Tensor, change_clip: Tensor) -> Tensor:
    """The mean squared error, with no factor of 1/2. Infinity turns either limit off.

    `error_cap` is RLlib's clip. `change_clip` is OpenAI Baselines': the worse of the value's error and that of the old
    value moved at most that far.
    """
    change = value - old_value
    limited = ops.where(ops.abs(change) > change_clip, old_value + ops.clip(change, -change_clip, change_clip), value)
    errors = ops.maximum(ops.square(value - target), ops.square(limited - target))
    return ops.mean(ops.where(errors > error_cap, error_cap, errors))


def kl_adaptation(kl: Tensor, target: Tensor) -> Tensor:
    """RLlib's factor on the KL penalty's weight: 1.5 above twice the target, and 0.5 below half of it."""
    return ops.where(kl > 2 * target, 1.5, ops.where(kl < 0.5 * target, 0.5, 1.0))


def approx_kl(log_ratio: Tensor) -> Tensor:
    """mean(ratio - 1 - log ratio), which estimates KL(old || new) without bias (Schulman, 2020)."""
    return ops.mean(ops.expm1(log_ratio) - log_ratio)


def clip_fraction(log_ratio: Tensor, clip: Tensor) -> Tensor:
    return ops.mean(ops.cast(ops.abs(ops.expm1(log_ratio)) > clip, "float32"))


def explained_variance(value: Tensor, target: Tensor) -> Tensor:
    """1 - var(target - value) / var(target). It is not finite if all targets are equal."""
    return 1 - ops.var(target - value) / ops.var(target)
