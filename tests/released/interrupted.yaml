steps: 128
checkpoint_seconds: 1e-9
envs:
  - {id: stateless_pendulum, args: {length: 6}, train: {lr: {choice: [1e-3, 1e-2]}}}
  - {id: "released_envs.py:Echo", name: vector}
  - {id: "released_envs.py:Echo", name: stack, args: {sees: rgb_stack}}
  - {id: "released_envs.py:DrawnOnce", name: drawn}
  - {id: "released_envs.py:Echo", name: wrapped, wrappers: [NormalizeReward]}
train: {num_envs: 4, rollout_length: 8, max_seq_len: 4, num_epochs: 1, num_minibatches: 1}
model: {fcnet_hiddens: [4], policy_gain: 0.3}
archs: {gru: {size: 4}}
search: {trials: 2}
test: {seeds: 2, episodes: 4, deterministic: true}
