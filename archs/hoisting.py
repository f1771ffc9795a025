"""Taking the work that depends on the weights alone out of a step that runs many times."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from archs.timeloop import Tensor


class Hoisted:
    """`function(fixed, varying)` in two parts: `step(prepare(fixed), varying)`. Both are nests of tensors.

    XLA cannot do this across calls from Python, and inside a loop it leaves the casts and transposes behind.
    """

    def __init__(self, function: Callable[[Any, Any], Any], fixed: Any, varying: Any) -> None:
        """`fixed` and `varying` are examples, as tensors or specs."""

        def flat(*arguments: Tensor) -> list[Tensor]:
            result = function(*tf.nest.pack_sequence_as((fixed, varying), arguments))
            self._result = tf.nest.map_structure(lambda _: None, result)
            return tf.nest.flatten(result)

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in tf.nest.flatten((fixed, varying))]
        whole = tf.compat.v1.wrap_function(flat, specs)
        count = len(tf.nest.flatten(fixed))
        sources, others = whole.inputs[:count], whole.inputs[count : len(specs)]
        handed_over = _frontier(whole.graph, sources, others, whole.outputs)
        self._prepare = whole.prune(sources, handed_over)
        self._step = whole.prune([*handed_over, *others], whole.outputs)

    def operations(self) -> tuple[set[tf.Operation], ...]:
        """Those that `prepare` runs, and those that `step` runs."""
        return tuple(_live_operations(part.outputs) for part in (self._prepare, self._step))

    def prepare(self, fixed: Any) -> tuple[Tensor, ...]:
        return tuple(self._prepare(*tf.nest.flatten(fixed)))

    def step(self, prepared: tuple[Tensor, ...], varying: Any) -> Any:
        return tf.nest.pack_sequence_as(self._result, self._step(*prepared, *tf.nest.flatten(varying)))


def _live_operations(outputs: list[Tensor]) -> set[tf.Operation]:
    """Those that the outputs depend on."""
    live, pending = set(), [x.op for x in outputs]
    while pending:
        if (op := pending.pop()) not in live:
            live.add(op)
            pending += [*(x.op for x in op.inputs), *op.control_inputs]
    return live


def _frontier(graph: tf.Graph, sources: list[Tensor], others: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """The last tensors that derive from `sources` and not from `others`."""
    live, fixed, varying = _live_operations(outputs), {x.op for x in sources}, {x.op for x in others}
    varying |= {x.op for x in outputs}
    frontier: dict[str, Tensor] = {}
    for op in graph.get_operations():  # in the order of creation, so an operation follows its inputs
        if op not in live:
            continue
        parents = {x.op for x in op.inputs}
        # XLA may need to know an integer, such as a shape, when it compiles.
        stays = op in varying or op.op_def.is_stateful or (parents & fixed and not _gives_floats(op))
        if stays or parents & varying:
            varying.add(op)
            frontier |= {x.name: x for x in op.inputs if x.op in fixed}
        elif parents & fixed:
            fixed.add(op)
    return list(frontier.values())


def _gives_floats(op: tf.Operation) -> bool:
    return all(x.dtype.is_floating for x in op.outputs)
