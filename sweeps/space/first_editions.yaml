# The shipped spaces as the first release had them: for each, the top-level keys that have changed since.
# A results folder that was begun with one of these goes on with it.
all_cores:
  archs:
    mlp: {core: none}
    frame_stack: {params: 50_000, memory_length: 15}
    lstm: &matched {params: 50_000}
    gru: *matched
    mingru: *matched
    lru: *matched
    ffm: *matched
    linear_attention: *matched
    trxl: *matched
    trxl_i: *matched
    gtrxl: *matched
  search: {trials: 4}
  test: {seeds: 5}
attention_heads: {search: {trials: 4}, test: {seeds: 5}}
conv_filters: {search: {sampler: grid, metric: auc}, test: {seeds: 5}}
gating: {search: {sampler: grid, metric: auc}, test: {seeds: 5}}
gtrxl_vs_lstm:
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
lstm_size: {search: {trials: 4}, test: {seeds: 5}}
max_seq_len: {search: {trials: 4}, test: {seeds: 5}}
memory_horizon: {search: {sampler: grid}, test: {seeds: 5}}
memory_length: {search: {trials: 4}, test: {seeds: 5}}
memory_x_heads: {search: {trials: 4}, test: {seeds: 5}}
minigrid_memory: {search: {trials: 4}, test: {seeds: 5}}
popgym: {search: {trials: 6}, test: {seeds: 5}}
popgym_medium: {search: {trials: 6}, test: {seeds: 5}}
rllib_stock: {search: {sampler: grid}, test: {seeds: 5}}
