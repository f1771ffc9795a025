steps: 64
envs:
  - {id: "released_envs.py:Echo", args: {sees: {grid: [discrete, multi_discrete, multi_binary, vector, grey, rgb, channels_first,
      grey_stack, rgb_stack, ten_bits, tuple]}}, name: echo}
  - {id: "released_envs.py:Echo", name: everything, args: {sees: everything}}
  - {id: "released_envs.py:Echo", name: masked, args: {sees: masked, does: choice}, action_mask: legal}
  - {id: "released_envs.py:Echo", name: whole, args: {does: whole}}
  - {id: "released_envs.py:Echo", name: normalized, train: {normalize_obs: true}}
  - {id: "released_envs.py:Echo", name: wrapped, wrappers: [NormalizeObservation]}
train: {num_envs: 4, rollout_length: 8, max_seq_len: 4, num_epochs: 1, num_minibatches: 1}
model: {fcnet_hiddens: [4], policy_gain: 0.3}
archs:
  gru: {size: 4}
  none: {envs: [everything]}
  lstm: &small {size: 4, envs: [everything]}
  trxl: *small
  trxl_i: *small
  gtrxl: *small
  frame_stack: *small
  lru: *small
  mingru: *small
  ffm: {<<: *small, trace_size: 2}
  linear_attention: *small
test: {seeds: 1, episodes: 4, deterministic: true}
