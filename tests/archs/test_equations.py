"""Each core against its paper's equations, written one step at a time in NumPy, and against Keras's cells."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from archs.cores.recurrence import PARALLEL_FROM
from archs.registry import core_class

WIDTH, SIZE = 5, 8
EPISODES = [3, 1, 25, 19]


def build(name, **options):
    keras.utils.set_random_seed(0)
    core = core_class(name)(core_class(name).Options(size=SIZE, **options))
    core.build((None, None, WIDTH))
    for weight in core.weights:
        weight.assign_add(np.random.normal(0, 0.1, weight.shape).astype("float32"))
    return core


def assert_matches(core, on_one_episode, lengths=EPISODES):
    episodes = [np.random.default_rng(i).standard_normal((length, WIDTH)) for i, length in enumerate(lengths)]
    first = np.concatenate([np.arange(length) == 0 for length in lengths])[:, None]
    x = np.concatenate(episodes, dtype="float32")[:, None]
    outputs, _ = core.unroll(tf.constant(x), tf.constant(first), core.refresh(core.initial_state(1)))
    np.testing.assert_allclose(outputs[:, 0], np.concatenate([on_one_episode(e) for e in episodes]), atol=1e-4)


def linear(layer, x):
    return x @ layer.kernel.numpy() + (0 if layer.bias is None else layer.bias.numpy())


def standardize(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def norm(layer, x):
    return standardize(x) * layer.scale.numpy() + layer.bias.numpy()


def relu(x):
    return np.maximum(x, 0)


def keras_twin(name, layer):
    if name == "lstm":
        twin, weights = keras.layers.LSTMCell(SIZE), [layer.projection.kernel, layer.recurrent_kernel]
        biases = [layer.projection.bias]
    else:
        twin, weights = keras.layers.GRUCell(SIZE), [layer.projection.kernel, layer.recurrence.kernel]
        biases = [layer.projection.bias, layer.recurrence.bias]
    twin.build((1, weights[0].shape[0]))
    twin.set_weights([*(w.numpy() for w in weights), np.squeeze([b.numpy() for b in biases])])
    return twin, weights + biases


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_outputs_and_gradients_equal_keras(name):
    core, random = build(name, layers=2), np.random.default_rng(0)
    twins = [keras_twin(name, layer) for layer in core.stack]
    x = tf.constant(random.standard_normal((12, 3, WIDTH), np.float32))
    first = random.random((12, 3)) < 0.2
    start = tuple(tf.constant(random.standard_normal(s.shape, np.float32)) for s in core.initial_state(3))
    mix = random.standard_normal((12, 3, SIZE), np.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, start])
        ours, our_state = core.unroll(x, tf.constant(first), start)
        states, theirs = [list(start[: len(start) // 2]), list(start[len(start) // 2 :])], []
        for t in range(12):
            y = x[t]
            for index, (cell, _) in enumerate(twins):
                y, states[index] = cell(y, [s * ~first[t][:, None] for s in states[index]])
            theirs.append(y)
        our_loss = tf.reduce_sum(ours * mix) + tf.reduce_sum(our_state)
        their_loss = tf.reduce_sum(tf.stack(theirs) * mix) + tf.reduce_sum(states)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)

    def flat_gradient(loss, weights):
        return np.concatenate([np.ravel(g) for g in tape.gradient(loss, [x, *start, *(w.value for w in weights)])])

    expected = flat_gradient(their_loss, [w for cell, _ in twins for w in cell.weights])
    np.testing.assert_allclose(flat_gradient(our_loss, [w for _, own in twins for w in own]), expected, atol=1e-4)


def attention(layer, x, memory_length):
    heads = layer.heads
    u, v = layer.content_bias.numpy(), layer.position_bias.numpy()
    rates = 1 / 10_000 ** (2 * np.arange(SIZE // 2) / SIZE)
    reads = []
    for t in range(len(x)):
        query, scores, values = linear(layer.query, x[t]).reshape(heads, -1), [], []
        for s in range(max(0, t - memory_length), t + 1):
            encoding = np.concatenate([np.sin((t - s) * rates), np.cos((t - s) * rates)])
            key, position = linear(layer.key, x[s]), linear(layer.position, encoding)
            scores.append(((query + u) * key.reshape(heads, -1) + (query + v) * position.reshape(heads, -1)).sum(-1))
            values.append(linear(layer.value, x[s]).reshape(heads, -1))
        weights = softmax(np.array(scores) / np.sqrt(query.shape[1]), axis=0)
        reads.append((weights[..., None] * values).sum(0).ravel())
    return linear(layer.merge, np.array(reads))


def gate(layer, kind, x, y):
    w = [getattr(layer, name).kernel.numpy() for name in getattr(layer, "matrices", ())]
    b = layer.b.numpy() if hasattr(layer, "b") else None
    if kind == "gru":
        r, z = expit(y @ w[0] + x @ w[1]), expit(y @ w[2] + x @ w[3] - b)
        return (1 - z) * x + z * np.tanh(y @ w[4] + (r * x) @ w[5])
    return {
        None: lambda: x + y,
        "input": lambda: expit(x @ w[0]) * x + y,
        "output": lambda: x + expit(x @ w[0] - b) * y,
        "highway": lambda: expit(x @ w[0] + b) * x + (1 - expit(x @ w[0] + b)) * y,
        "sigtanh": lambda: x + expit(y @ w[0] - b) * np.tanh(y @ w[1]),
    }[kind]()


@pytest.mark.parametrize("memory_length", [4, 20, 60])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("trxl", None), ("trxl_i", None), *(("gtrxl", g) for g in ["gru", "input", "output", "highway", "sigtanh"])],
)
def test_transformers(name, kind, memory_length):
    options = {"layers": 2, "num_heads": 3, "head_dim": 4, "ff_size": 7, "memory_length": memory_length}
    core = build(name, **options, **({"gate": kind} if kind else {}))

    def expected(x):
        e = linear(core.resize, x)
        for block in core.blocks:
            if name == "trxl":
                y = norm(block.attention_norm, e + attention(block.attention, e, memory_length))
                e = norm(block.forward_norm, y + linear(block.contract, relu(linear(block.expand, y))))
            else:
                read = attention(block.attention, norm(block.attention_norm, e), memory_length)
                y = gate(block.attention_gate, kind, e, relu(read))
                forward = linear(block.contract, relu(linear(block.expand, norm(block.forward_norm, y))))
                e = gate(block.forward_gate, kind, y, relu(forward))
        return e

    assert_matches(core, expected, [*EPISODES, 48])


@pytest.mark.parametrize(("kind", "bias"), [("gru", 2), ("output", 1), ("highway", 1), ("sigtanh", 1)])
def test_gate_biases_start_as_in_the_paper(kind, bias):
    core = core_class("gtrxl")(core_class("gtrxl").Options(gate=kind))
    core.build((None, None, WIDTH))
    assert set(core.blocks[0].forward_gate.b.numpy()) == {bias}


@pytest.mark.parametrize("length", [1, 2])
def test_transformer_memory_has_no_gradient_but_its_keys_and_values_do(length):
    core = build("gtrxl", memory_length=4)
    x = tf.random.stateless_normal((6, 1, WIDTH), (0, 0))
    _, state = core.unroll(x, tf.zeros((6, 1), tf.bool), core.initial_state(1))
    key = core.blocks[0].attention.key.kernel.value
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(state)
        outputs, _ = core.unroll(x[:length], tf.zeros((length, 1), tf.bool), core.refresh(state))
        first_output = outputs[0]  # with no memory it would attend to itself alone, whatever its key
    assert tape.gradient(outputs, state[1]) is None
    assert np.abs(tape.gradient(first_output, key)).max() > 1e-4


def test_frame_stack():
    core = build("frame_stack", memory_length=3)

    def expected(x):
        padded = np.concatenate([np.zeros((3, WIDTH)), x])
        return [relu(linear(core.dense, padded[t : t + 4].ravel())) for t in range(len(x))]

    assert_matches(core, expected)


def test_mingru():
    core = build("mingru")

    def expected(x):
        h = np.zeros(SIZE)
        for scores in linear(core.stack[0].projection, x):
            z = expit(scores[:SIZE])
            h = (1 - z) * h + z * scores[SIZE:]
            yield h

    assert_matches(core, lambda x: list(expected(x)))


def test_lru():
    core = build("lru")
    layer = core.stack[0]
    eigenvalues = np.exp(-np.exp(layer.log_rate.numpy()) + 1j * np.exp(layer.log_phase.numpy()))
    write, read = layer.write.kernel.numpy(), layer.read.kernel.numpy()
    b, c = write[:, :SIZE] + 1j * write[:, SIZE:], read[:SIZE] - 1j * read[SIZE:]

    def expected(x):
        h = np.zeros(SIZE, complex)
        for stream in linear(layer.resize, x):
            u = norm(layer.norm, stream)
            h = eigenvalues * h + np.exp(layer.log_gain.numpy()) * (u @ b)
            y = (h @ c).real + layer.skip.numpy() * u
            mixed = linear(layer.mix, 0.5 * y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))))
            yield stream + mixed[:SIZE] * expit(mixed[SIZE:])

    assert_matches(core, lambda x: list(expected(x)))


def test_ffm():
    core = build("ffm", trace_size=3, context_size=2)
    layer = core.stack[0]
    gamma = np.outer(np.exp(-np.abs(layer.decay_rate.numpy())), np.exp(-1j * layer.frequency.numpy()))

    def expected(x):
        s = np.zeros((3, 2), complex)
        for step in x:
            written, bypass = linear(layer.write, step), linear(layer.bypass, step)
            s = gamma * s + (written[:3] * expit(written[3:]))[:, None]
            z = linear(layer.read, np.concatenate([s.real.ravel(), s.imag.ravel()]))
            yield standardize(z) * expit(bypass[:SIZE]) + bypass[SIZE:] * (1 - expit(bypass[:SIZE]))

    assert_matches(core, lambda x: list(expected(x)))


def test_linear_attention_also_across_its_chunks():
    core = build("linear_attention", num_heads=2)
    layer = core.stack[0]

    def expected(x):
        s, z = np.zeros((2, 4, 4)), np.zeros((2, 4))
        for stream in linear(layer.resize, x):
            q, k, v = np.split(linear(layer.projection, stream).reshape(2, 12), 3, axis=1)
            q, k = (np.where(a > 0, a + 1, np.exp(a)) for a in (q, k))
            s, z = s + k[:, :, None] * v[:, None], z + k
            read = np.einsum("hk,hkv->hv", q, s) / (q * z).sum(1, keepdims=True)
            y = norm(layer.attention_norm, stream + linear(layer.merge, read.ravel()))
            yield norm(layer.output_norm, y + linear(layer.contract, relu(linear(layer.expand, y))))

    assert_matches(core, lambda x: list(expected(x)), lengths=[3, 1, 100, 24])


@pytest.mark.parametrize("name", ["mingru", "lru", "ffm"])
def test_the_parallel_scan_of_a_long_sequence_equals_the_loop(name):
    core, random = build(name), np.random.default_rng(0)
    x = tf.constant(random.standard_normal((PARALLEL_FROM, 2, WIDTH), np.float32))
    first = tf.constant(random.random((PARALLEL_FROM, 2)) < [0, 0.01])
    start = tuple(part + 0.5 for part in core.initial_state(2))
    half, state = tf.function(core.unroll)(x[:300], first[:300], start)
    rest, _ = tf.function(core.unroll)(x[300:], first[300:], state)
    np.testing.assert_allclose(core.unroll(x, first, start)[0], tf.concat([half, rest], 0), atol=1e-3)
