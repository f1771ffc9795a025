"""Two models written for RLlib itself. Name one as `rllib_model: {custom_model: "rllib_models.py:MaskedLSTM"}`."""

import numpy as np
import tensorflow as tf
from ray.rllib.models import ModelCatalog
from ray.rllib.models.tf.recurrent_net import RecurrentNetwork
from ray.rllib.models.tf.tf_modelv2 import TFModelV2
from ray.rllib.policy.view_requirement import ViewRequirement

layers = tf.keras.layers  # Keras 2 inside the rllib engine


class MaskedLSTM(RecurrentNetwork):
    """A Keras LSTM that skips the padding after each sequence."""

    def __init__(self, obs_space, action_space, num_outputs, model_config, name, size=64):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.size = size
        observations, lengths = layers.Input((None, obs_space.shape[0])), layers.Input((), dtype=tf.int32)
        start = [layers.Input((size,)), layers.Input((size,))]
        encoded = layers.Dense(size, "relu")(observations)
        lstm = layers.LSTM(size, return_sequences=True, return_state=True)
        features, *end = lstm(encoded, mask=tf.sequence_mask(lengths), initial_state=start)
        heads = [layers.Dense(num_outputs)(features), layers.Dense(1)(features)]
        self.net = tf.keras.Model([observations, lengths, *start], [*heads, *end])

    def get_initial_state(self):
        return [np.zeros(self.size, np.float32), np.zeros(self.size, np.float32)]

    def forward_rnn(self, inputs, state, seq_lens):
        logits, self.value, *end = self.net([inputs, seq_lens, *state])
        return logits, end

    def value_function(self):
        return tf.reshape(self.value, [-1])


class NormalizedConv(TFModelV2):
    """Convolution and batch normalisation over the last `frames` images, in the style of early RLlib."""

    def __init__(self, obs_space, action_space, num_outputs, model_config, name, channels=8, frames=2):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.view_requirements["frames"] = ViewRequirement("obs", obs_space, shift=f"{1 - frames}:0")
        images = layers.Input((frames, *obs_space.shape))
        stacked = layers.Reshape((*obs_space.shape[:2], -1))(layers.Permute((2, 3, 1, 4))(images))
        convolved = layers.Conv2D(channels, 3, strides=2, use_bias=False)(stacked)
        self.norm = layers.BatchNormalization(momentum=0.9)
        features = layers.Dense(32, "relu")(layers.Flatten()(layers.ReLU()(self.norm(convolved))))
        self.net = tf.keras.Model(images, [layers.Dense(num_outputs)(features), layers.Dense(1)(features)])
        self.register_variables(self.net.variables)

    def forward(self, input_dict, state, seq_lens):
        earlier = len(self.norm.updates)
        logits, self.value = self.net(tf.cast(input_dict["frames"], tf.float32) / 255, training=input_dict.is_training)
        self.updates = self.norm.updates[earlier:]
        return logits, []

    def update_ops(self):
        return self.updates

    def value_function(self):
        return tf.reshape(self.value, [-1])


ModelCatalog.register_custom_model("normalized_conv", NormalizedConv)
