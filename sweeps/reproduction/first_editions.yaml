# The shipped targets that the first release had otherwise: the top-level keys of each `space`, and what they lack.
# A results folder that was begun with one of these goes on with it.
hamon_memory_chain:
  lacks: the author's heads, linear encoder, loss and Adam epsilon
  space:
    train:
      num_envs: 512
      rollout_length: 128
      max_seq_len: 64
      num_epochs: 4
      num_minibatches: 8
      lr: {linear: [2e-4, 0], over: 9961472}  # 152 updates
      gamma: 0.99
      lambda: 0.8
      clip_param: 0.2
      entropy_coeff: 0.002
      vf_loss_coeff: 0.5
      grad_clip: 1
    model: {fcnet_hiddens: [256]}
pleines_cartpole:
  lacks: &no_relu the ReLU after the core
  space:
    model: {fcnet_hiddens: [], post_fcnet_hiddens: [128], head_hiddens: [128], orthogonal_gain: 1.4142136, policy_gain: 0.1}
pleines_poc:
  lacks: *no_relu
  space:
    model: {fcnet_hiddens: [], post_fcnet_hiddens: [64], head_hiddens: [64], orthogonal_gain: 1.4142136, policy_gain: 0.1}
