"""Taking the work that depends on the weights alone out of a step that runs many times."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.func_graph import func_graph_from_py_func

from archs.timeloop import Tensor


class Hoisted:
    """`function(fixed, varying)` in two parts: `step(prepare(fixed), varying)`. Both are nests of tensors.

    XLA cannot do this across calls from Python, and inside a loop it leaves the casts and transposes behind.
    """

    def __init__(self, function: Callable[[Any, Any], Any], fixed: Any, varying: Any) -> None:
        """`fixed` and `varying` are examples, as tensors or specs."""

        def flat(*arguments: Tensor) -> list[Tensor]:
            result = function(*tf.nest.pack_sequence_as((fixed, varying), arguments))
            self.result = tf.nest.map_structure(tf.TensorSpec.from_tensor, result)
            return [tf.identity(x) for x in tf.nest.flatten(result)]

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in tf.nest.flatten((fixed, varying))]
        whole = func_graph_from_py_func("whole", flat, specs, {}, add_control_dependencies=False)
        count = len(tf.nest.flatten(fixed))
        sources, others = whole.inputs[:count], whole.inputs[count : len(specs)]
        handed_over = _frontier(whole, sources, others, whole.outputs)
        self._prepare = _Part(whole, sources, handed_over)
        self._step = _Part(whole, [*handed_over, *others], whole.outputs)

    def operations(self) -> tuple[list[tf.Operation], ...]:
        """Those that `prepare` runs, and those that `step` runs."""
        return self._prepare.operations, self._step.operations

    def prepare(self, fixed: Any) -> tuple[Tensor, ...]:
        return tuple(self._prepare.call(*tf.nest.flatten(fixed)))

    def step(self, prepared: tuple[Tensor, ...], varying: Any) -> Any:
        return tf.nest.pack_sequence_as(self.result, self._step.call(*prepared, *tf.nest.flatten(varying)))


class _Part:
    """The operations between some of a graph's tensors, as a function.

    TensorFlow's `prune` is slower, and fails when only some outputs of an operation are among the inputs.
    """

    def __init__(self, graph: Any, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self._graph, self._inputs, self._outputs = graph, [*inputs, *graph.internal_captures], outputs
        self.operations = _between(graph, self._inputs, outputs)
        self.call = tf.function(self._copy, autograph=False)

    def _copy(self, *arguments: Tensor) -> list[Tensor]:
        target = tf.compat.v1.get_default_graph()
        for function in self._graph._functions.values():
            target._add_function_recursive(function)
        given = zip(self._inputs, (*arguments, *self._graph.external_captures), strict=True)
        copies: dict[str, Any] = {x.name: argument for x, argument in given}
        for op in self.operations:
            inputs, dtypes = [copies[x.name] for x in op.inputs], [x.dtype for x in op.outputs]
            copies[op.name] = copy = target._create_op_internal(op.type, inputs, dtypes, attrs=dict(op.node_def.attr))
            copy._add_control_inputs([copies[earlier.name] for earlier in op.control_inputs])
            for x, made in zip(op.outputs, copy.outputs, strict=True):
                copies.setdefault(x.name, made)
        return [tf.ensure_shape(copies[x.name], x.shape) for x in self._outputs]


def _between(graph: tf.Graph, inputs: list[Tensor], outputs: list[Tensor]) -> list[tf.Operation]:
    """Those that make `outputs` of `inputs`. They are in the order of creation, so each follows its own inputs."""
    given = {x.name for x in inputs}
    live, pending = set(), [x.op for x in outputs if x.name not in given]
    while pending:
        if (op := pending.pop()) not in live:
            live.add(op)
            pending += [*(x.op for x in op.inputs if x.name not in given), *op.control_inputs]
    return [op for op in graph.get_operations() if op in live]


def _frontier(graph: tf.Graph, sources: list[Tensor], others: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """The last tensors that derive from `sources` and not from `others`."""
    fixed, varying = {x.op for x in sources}, {x.op for x in others}
    varying |= {x.op for x in outputs}
    frontier: dict[str, Tensor] = {}
    for op in _between(graph, [], outputs):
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
