"""A policy as an ONNX file: one step, from the environment's observation to its action."""

from __future__ import annotations

import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from math import prod
from operator import getitem
from typing import Any

import numpy as np
import tensorflow as tf

from archs import backend
from archs.acting import decide
from archs.backend import Tensor
from archs.interface import ActionPart, FieldPath, Interface, ObservationField
from archs.network import Inputs
from archs.policy import Policy
from archs.references import using_code_root
from archs.weights import unflatten

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, when onnxruntime starts
_missing = None
try:
    import onnx
    import onnxruntime
    from tf2onnx import tf_loader, tfonnx
    from tf2onnx.onnx_opset.controlflow import Select
except ModuleNotFoundError as error:  # said at the first export, so that `from archs import *` needs no extra
    _missing = error.name

OPSET = 18
TOLERANCE = 1e-4
CHECKED_STEPS, CHECKED_COPIES = 50, 3

Named = dict[str, Tensor]


def to_onnx(policy: Policy) -> bytes:
    """The contents of a file that onnxruntime has played beside the policy. Raises ValueError if there can be none.

    It computes in float32, since onnxruntime has no bfloat16 products on a CPU.
    """
    if _missing:
        raise ValueError(f"Exporting to ONNX needs {_missing}. In the checkout, run pip install '.[onnx]'")
    if backend.NAME != "tensorflow":
        raise ValueError("Exporting to ONNX needs KERAS_BACKEND=tensorflow, on which any saved policy acts.")
    with using_code_root(policy.code_root):
        step = ExportedStep(Policy(policy.spec.model_copy(update={"precision": "float32"}), policy.weights))
        try:
            data = _convert(step).SerializeToString()
            _check(step, _session(data))
        except Exception as error:  # of the user's code, the converter or onnxruntime, whose errors share no class
            raise ValueError(f"Cannot export this {policy.spec.core} policy to ONNX. {error}") from error
    return data


def latency(data: bytes) -> float:
    """The median seconds of a step on one observation."""
    session, times = _session(data), []
    declared = onnx.load_from_string(data).graph.input
    kinds = {each.name: onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in declared}
    feed = {each.name: np.zeros((1, *each.shape[1:]), kinds[each.name]) for each in session.get_inputs()}
    for _ in range(200):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class ExportedStep:
    """What the file computes: `Policy.act`, with the packing and unpacking of `archs.interface` as tensors."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.interface, model = policy, policy.spec.interface, policy.spec.model
        self.leaves = dict(zip(self.interface.action.paths(), self.interface.action.leaves(), strict=True))
        self.start = list(policy.state)  # of a policy that has not acted
        # The network reads its previous action as it was before clipping and rounding, so that joins the state.
        self.keeps_action = bool(model.prev_actions and (self.interface.continuous_size or not model.reset_history))
        self.start += [policy.state.previous_action] if self.keeps_action else []

        observed = {field.path: (field.shape, _dtype_of(field)) for field in self.interface.fields}
        if self.interface.mask is not None:
            observed.setdefault(self.interface.mask, ((self.interface.mask_width,), "float32"))
        inputs = [(_name("observation", path), kind) for path, kind in observed.items()]
        inputs += [("first", ((), "bool"))]
        inputs += [(f"state_{index}", (part.shape, "float32")) for index, part in enumerate(self.start)]
        if model.prev_actions:
            inputs += [(_name("previous_action", path), (leaf.shape, leaf.dtype)) for path, leaf in self.leaves.items()]
        if model.prev_rewards:
            inputs += [("previous_reward", ((), "float32"))]
        self.inputs: dict[str, tuple[tuple[int, ...], str]] = dict(inputs)  # shapes without the batch, and dtypes
        self.outputs = [_name("action", path) for path in self.leaves]
        self.outputs += ["probabilities"] if self.interface.choice_sizes else []
        self.outputs += ["value", *(f"next_state_{index}" for index in range(len(self.start)))]
        if len(self.inputs) < len(inputs) or len(set(self.outputs)) < len(self.outputs):
            raise ValueError("Two keys of the environment's spaces have the same dotted name, which ONNX cannot hold.")

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        """From `inputs` to `outputs`, in their order."""
        given, network = dict(zip(self.inputs, tensors, strict=True)), self.policy.network
        first, zeros = given["first"], tf.zeros_like(given["first"], "float32")
        state = [given[f"state_{index}"] for index in range(len(self.start))]
        is_new = reduce(tf.logical_and, (tf.reduce_all(_flat(part) == 0, 1) for part in state), first)
        state = [  # zeros stand for a core's initial state, whatever that is
            tf.where(tf.reshape(is_new, [-1] + [1] * start.ndim), start, part) if start.any() else part
            for start, part in zip(self.start, state, strict=True)
        ]
        previous = tf.zeros((tf.size(first), self.interface.action_width))
        if network.spec.model.prev_actions:
            previous = self._previous_action(given, state.pop() if self.keeps_action else None, is_new)
        inputs = Inputs(self._observation(given), previous, given.get("previous_reward", zeros), first)
        no_noise = tf.zeros((1, network.distribution.noise_size))
        decision, memory = decide(network, unflatten(network, self.policy.weights), inputs, tuple(state), no_noise)

        actions = [_to_environment(leaf, decision.action[:, columns]) for leaf, columns in self._columns()]
        probabilities = [network.distribution.probabilities(decision.logits)] if self.interface.choice_sizes else []
        return [*actions, *probabilities, decision.value, *memory, *([decision.action] if self.keeps_action else [])]

    def _observation(self, given: Named) -> tuple[Tensor, ...]:
        columns = [tf.zeros((tf.size(given["first"]), 0))]
        for field in self.interface.vector_fields:
            values = _flat(given[_name("observation", field.path)])
            columns.append(tf.cast(values - field.starts if any(field.starts) else values, "float32"))
        if self.interface.mask is not None:
            columns.append(tf.cast(_flat(given[_name("observation", self.interface.mask)]), "float32"))
        images = (given[_name("observation", field.path)] for field in self.interface.image_fields)
        return tf.concat(columns[1:] or columns, 1), *images

    def _columns(self) -> Iterator[tuple[ActionPart, slice]]:
        """Each leaf of the action, and its place in a packed one."""
        ends = {"categorical": 0, "continuous": len(self.interface.choice_sizes)}
        for leaf in self.leaves.values():
            ends[leaf.kind] += prod(leaf.shape)
            yield leaf, slice(ends[leaf.kind] - prod(leaf.shape), ends[leaf.kind])

    def _previous_action(self, given: Named, kept: Tensor | None, is_new: Tensor) -> Tensor:
        """Packed. Where the caller took the action that the file gave, it is the one that the state has kept."""
        pieces = {}
        for path, (leaf, columns) in zip(self.leaves, self._columns(), strict=True):
            taken = tf.cast(_flat(given[_name("previous_action", path)]), "float64")
            pieces[columns.start] = _from_environment(leaf, taken)
            if kept is not None:
                own = tf.cast(_flat(_to_environment(leaf, kept[:, columns])), "float64")
                is_own = taken == tf.where(is_new[:, None], tf.zeros_like(own), own)
                pieces[columns.start] = tf.where(is_own, kept[:, columns], pieces[columns.start])
        return tf.concat([pieces[start] for start in sorted(pieces)], 1)


def _name(prefix: str, path: FieldPath) -> str:
    return ".".join(map(str, (prefix, *path)))


def _dtype_of(field: ObservationField) -> str:
    return {"categorical": "int64", "binary": "int8"}.get(field.kind, field.dtype)


def _flat(x: Tensor) -> Tensor:
    return tf.reshape(x, (-1, prod(x.shape[1:])))


def _centre_and_radius(leaf: ActionPart) -> tuple[np.ndarray, np.ndarray]:
    """An action is `centre + radius * packed`."""
    if leaf.kind == "categorical":
        return np.array(leaf.starts, float), np.ones(len(leaf.starts))
    low, high = np.array(leaf.low, float), np.array(leaf.high, float)  # None becomes NaN
    return np.nan_to_num((low + high) / 2, nan=0), np.nan_to_num((high - low) / 2, nan=1)


def _to_environment(leaf: ActionPart, packed: Tensor) -> Tensor:
    centre, radius = _centre_and_radius(leaf)
    values = tf.cast(packed, "float64") * radius + centre
    if leaf.kind == "continuous":
        is_whole = np.dtype(leaf.dtype).kind in "iu"
        limits = np.iinfo(leaf.dtype) if is_whole else np.finfo(float)
        values = tf.maximum(values, np.fmax(np.array(leaf.low, float), limits.min))
        values = tf.minimum(values, np.fmin(np.array(leaf.high, float), limits.max))
        values = values if np.dtype(leaf.dtype).kind == "f" else tf.round(values)
    return tf.reshape(tf.cast(values, leaf.dtype), (-1, *leaf.shape))


def _from_environment(leaf: ActionPart, values: Tensor) -> Tensor:
    centre, radius = _centre_and_radius(leaf)
    return tf.cast((values - centre) / np.where(radius == 0, 1, radius), "float32")


def _convert(step: ExportedStep) -> onnx.ModelProto:
    """With our names for the inputs and outputs, which may hold characters that TensorFlow's cannot."""

    def trace(function: Callable[..., list[Tensor]], *batch: None) -> Any:
        specs = [tf.TensorSpec((*batch, *shape), dtype) for shape, dtype in step.inputs.values()]
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    try:
        traced, is_batched = trace(lambda *batch: step(*batch), None), True
    except Exception:  # A core may count on knowing the size of its batch. The file then loops over the copies.
        traced, is_batched = trace(lambda *one: [y[0] for y in step(*(x[None] for x in one))]), False
    inputs, outputs = (
        dict(zip(step.inputs, traced.inputs, strict=False)),
        dict(zip(step.outputs, traced.outputs, strict=True)),
    )
    model = _translate(traced, [x.name for x in inputs.values()], [y.name for y in outputs.values()])

    def declared(tensors: Named) -> list[onnx.ValueInfoProto]:
        return [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype.name)), ["batch", *x.shape[is_batched:]]
            )
            for name, x in tensors.items()
        ]

    if is_batched:
        nodes = [onnx.helper.make_node("Identity", [name], [x.name]) for name, x in inputs.items()]
        nodes += [
            *model.graph.node,
            *(onnx.helper.make_node("Identity", [y.name], [name]) for name, y in outputs.items()),
        ]
    else:
        nodes = [onnx.helper.make_node("Scan", [*inputs], [*outputs], body=model.graph, num_scan_inputs=len(inputs))]
    weights = model.graph.initializer if is_batched else ()
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "policy", declared(inputs), declared(outputs), weights))
    return model


def _translate(traced: Any, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    """`tf2onnx.convert.from_function` without its optimiser, which breaks some graphs. onnxruntime has its own."""
    handlers: Any = {name: (handler, []) for name, handler in _HANDLERS.items()}
    with _silenced("tf2onnx"), tf.device("/CPU:0"):
        frozen = tf_loader.from_function(traced, inputs, outputs)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(frozen, name="")
            translated = tfonnx.process_tf_graph(
                graph, opset=OPSET, input_names=inputs, output_names=outputs, custom_op_handlers=handlers
            )
        model = translated.make_model("policy")
    if unknown := sorted({name for name in _operations(model.graph) if not onnx.defs.has(name)}):
        raise ValueError(f"ONNX has no operation for TensorFlow's {', '.join(unknown)}. Write that step with others.")
    return model


def _operations(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from _operations(attribute.g)


def _compose(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """Three common operations that tf2onnx lacks. The first is in `gelu`."""
    (x,), dtype = node.input, onnx.helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
    one = graph.make_const(f"{name}/one", np.ones((), dtype)).output[0]
    match node.type:
        case "Erfc":
            node.type, inputs = "Sub", [one, *graph.make_node("Erf", [x]).output]
        case "Expm1":
            node.type, inputs = "Sub", [*graph.make_node("Exp", [x]).output, one]
        case "Log1p":
            node.type, inputs = "Log", graph.make_node("Add", [x, one]).output
    graph.replace_inputs(node, inputs)


def _sign_bit(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """Keras's `argmax` reads a float's first bit, to tell -0 from 0. The sign of x + 1 / x has the same one."""
    (x,), readers = node.input, graph.find_output_consumers(node.output[0])
    masks = [each.inputs[-1] if each.type == "BitwiseAnd" else each for each in readers]
    if all(mask.is_const() and mask.get_tensor_value() == -(2**31) for mask in masks):
        signed = graph.make_node("Add", [x, *graph.make_node("Reciprocal", [x]).output]).output
        sign = graph.make_node("Sign", signed).output
        graph.replace_all_inputs(node.output[0], *graph.make_node("Cast", sign, {"to": onnx.TensorProto.INT32}).output)


def _select(graph: Any, node: Any, name: str, arguments: list[Any]) -> None:
    """tf2onnx would multiply by the condition, and so let an infinity through from the side that was not chosen."""
    node.set_attr("handles_nan", graph.get_dtype(node.output[0]) == onnx.TensorProto.FLOAT)
    Select.version_9(graph, node)
    node.attr.pop("handles_nan")


_HANDLERS = {"Erfc": _compose, "Expm1": _compose, "Log1p": _compose, "Bitcast": _sign_bit, "SelectV2": _select}


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _session(data: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors come as exceptions
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def _check(step: ExportedStep, session: onnxruntime.InferenceSession) -> None:
    """On random episodes. Both take each step from the policy's state, so that a chaotic core cannot drift apart."""
    policy, random = step.policy, np.random.default_rng(0)
    policy.begin(CHECKED_COPIES, None, deterministic=True)
    feed: Named = {name: np.zeros((CHECKED_COPIES, *shape)) for name, (shape, _) in step.inputs.items()}
    for index in range(CHECKED_STEPS):
        observed, reward = _draw_observations(step.interface, random), random.standard_normal(CHECKED_COPIES)
        first = (random.random(CHECKED_COPIES) < np.linspace(0, 0.3, CHECKED_COPIES)) | (index == 0)
        feed |= {_name("observation", path): values for path, values in observed.items()}
        feed |= {"first": first, "previous_reward": reward}
        found = session.run(step.outputs, {name: feed[name].astype(dtype) for name, (_, dtype) in step.inputs.items()})

        action, state = policy.act_batch(_nested(observed), reward, first), policy.state
        actions = {_name("action", path): reduce(getitem, path, action) for path in step.leaves}
        states = {f"state_{number}": part for number, part in enumerate([*state, state.previous_action])}
        feed |= states | {f"previous_{name}": values for name, values in actions.items()}
        expected = actions | {"probabilities": policy.probabilities, "value": policy.value}
        expected |= {f"next_{name}": part for name, part in states.items()}
        _compare(step, dict(zip(step.outputs, found, strict=True)), expected)


def _compare(step: ExportedStep, found: Named, expected: Named) -> None:
    rows = _without_ties(expected["probabilities"], (expected | found)["probabilities"], step.interface)
    leaves = {_name("action", path): leaf for path, leaf in step.leaves.items()}
    for name in found:
        ours, theirs, leaf = expected[name][rows].astype(float), found[name][rows].astype(float), leaves.get(name)
        allowed = TOLERANCE * np.abs(ours[np.isfinite(ours)]).max(initial=1)
        if leaf and leaf.kind == "categorical":
            allowed = 0
        elif leaf:  # a whole number may be rounded the other way
            allowed += TOLERANCE * _centre_and_radius(leaf)[1].reshape(leaf.shape) + (np.dtype(leaf.dtype).kind != "f")
        if not np.isclose(theirs, ours, rtol=0, atol=allowed, equal_nan=True).all():
            raise ValueError(f"In onnxruntime, its {name} differs from the policy's by {abs(theirs - ours).max():.2g}.")


def _draw_observations(interface: Interface, random: np.random.Generator) -> dict[FieldPath, np.ndarray]:
    drawn: dict[FieldPath, np.ndarray] = {}
    if interface.mask is not None:
        drawn[interface.mask] = random.random((CHECKED_COPIES, interface.mask_width)) < 0.8
    for field in interface.fields:
        uniform = random.random((CHECKED_COPIES, field.width))
        if field.kind == "categorical":
            values = np.floor(uniform * field.sizes) + field.starts
        elif field.kind == "image":
            values = uniform * field.image_max
        else:
            values = uniform.round() if field.kind == "binary" else 2 * uniform - 1
        drawn[field.path] = values.reshape(CHECKED_COPIES, *field.shape).astype(_dtype_of(field))
    return drawn


def _nested(by_path: dict[FieldPath, np.ndarray]) -> Any:
    if () in by_path:
        return by_path[()]
    keys = {path[0] for path in by_path}
    return {key: _nested({path[1:]: x for path, x in by_path.items() if path[0] == key}) for key in keys}


def _without_ties(ours: np.ndarray, theirs: np.ndarray, interface: Interface) -> np.ndarray:
    """The copies to compare: all but those whose probabilities agree, yet are too close to say which is largest."""
    error, is_tied = np.abs(ours - theirs).max(axis=1, initial=0), np.zeros(len(ours), bool)
    for choices in np.split(ours, np.cumsum(interface.choice_sizes, dtype=int), axis=1):
        if choices.shape[1] > 1:
            second, best = np.sort(choices)[:, -2:].T
            is_tied |= best - second <= 2 * error + 1e-7
    return ~(is_tied & (error <= TOLERANCE))
