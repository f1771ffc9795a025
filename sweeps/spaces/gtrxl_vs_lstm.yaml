# Does GTrXL beat an LSTM when both are tuned with the same budget?
# Cost: 99 runs, 9.9M steps; about 6 minutes on 2 cores.
#
# Three kinds of memory: a rolling buffer, one fact held for a whole episode, and a velocity inferred from positions.
name: gtrxl_vs_lstm
seed: 2028
steps: 100_000
envs:
  - popgym-RepeatPreviousEasy-v0
  - {id: repeat_first, args: {length: 31}}
  - {id: stateless_cartpole, train: {gamma: 0.98, reward_scale: 0.02}}
train:
  lr: {loguniform: [5e-4, 5e-3]}
  max_seq_len: {choice: [16, 32]}
  gamma: 0.9
  lambda: 0.8
archs:
  mlp: {core: none, train: {max_seq_len: 32}}
  lstm: {core: lstm, size: {choice: [32, 64]}}
  gtrxl:
    core: gtrxl
    size: {choice: [32, 64]}
    memory_length: {choice: [16, 32]}
    num_heads: {choice: [1, 2, 4]}
search: {trials: 6}
test: {seeds: 5}
