"""The policy's and the value's last layers as one product."""

from keras import ops

from archs.backend import Tensor
from archs.network import Network


class JointHeadsNetwork(Network):
    def heads(self, for_policy: Tensor, for_value: Tensor) -> tuple[Tensor, Tensor]:
        if for_policy is not for_value:
            return super().heads(for_policy, for_value)
        heads = (self.policy_head, self.value_head)
        # Joined as rows, the kernels' gradient transposes the narrow operand, which XLA does five times as fast.
        kernel = ops.transpose(ops.concatenate([ops.transpose(head.kernel) for head in heads]))
        both = self.matmul(for_policy, kernel) + ops.concatenate([head.bias for head in heads])
        logits, value = ops.split(both, [self.distribution.noise_size], axis=-1)
        return logits, value
