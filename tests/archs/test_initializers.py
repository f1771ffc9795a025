import keras
import numpy as np
import pytest

from archs import initializers


@pytest.mark.parametrize("shape", [(3, 5), (7, 3), (3, 2, 5, 4)])
@pytest.mark.parametrize("name", initializers.BY_NAME)
def test_ours_draw_what_keras_does_on_tensorflow(name, shape):
    ours, theirs = initializers.BY_NAME[name], type(keras.initializers.get(name))
    for seed in (1, 999_999_999):
        np.testing.assert_allclose(ours(seed=seed)(shape), theirs(seed=seed)(shape), atol=5e-6)


@pytest.mark.parametrize("shape", [(), (5,)])
def test_glorot_takes_a_scalar_and_a_vector(shape):
    expected = keras.initializers.GlorotUniform(seed=3)(shape)
    np.testing.assert_allclose(initializers.GlorotUniform(seed=3)(shape), expected, atol=1e-6)
