"""An encoder of your own. Name it in a space as `model: {encoder: "my_encoder.py:Residual"}`."""

from typing import Any

import keras

import archs


class Residual(archs.Encoder):
    """A dense layer, and a residual block on top of it."""

    def __init__(self) -> None:
        super().__init__()
        self.widen = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(32)])
        self.block = keras.Sequential([keras.layers.LayerNormalization(), keras.layers.Dense(32, "gelu")])

    def call(self, x: Any) -> Any:
        x = self.widen(x)
        return x + self.block(x)
