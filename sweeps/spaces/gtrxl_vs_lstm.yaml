# GTrXL or an LSTM, and how big, when both are screened and tuned with the same budget?
# Cost: 162 runs, 16.2M steps, and a screen; about 6 minutes on 2 cores.
#
# Three kinds of memory; docs/findings.md says how they were chosen. No window or sequence that is too short for a task's
# cue is tried on it.
name: gtrxl_vs_lstm
preset: null
seed: 2040
steps: 100_000
envs:
  - {id: repeat_previous, label: Card 7 steps back, args: {delay: 7}}
  - id: repeat_first
    label: First card of 51
    args: {length: 51}
    steps: 150_000
    train: {max_seq_len: {choice: [32, 64]}}
  - id: stateless_cartpole
    label: Stateless CartPole
    steps: 50_000
    train: {gamma: 0.98, lambda: 0.9, normalize_obs: true, normalize_reward: true}
    model: {prev_actions: 1}    # only here: on repeat_first, the previous action alone could carry the cue
train:
  lr: {loguniform: [1.5e-3, 6e-3]}
  entropy_coeff: {loguniform: [1e-3, 3e-2]}
  max_seq_len: {choice: [16, 32]}
  lr_decay: true
  gamma: 0.9
  lambda: 0.8
  num_minibatches: 8
archs:
  mlp: {core: none, label: Memoryless MLP, prev_actions: 0}
  lstm: {core: lstm, label: LSTM, size: {choice: [16, 32, 64, 128]}}
  gtrxl:
    core: gtrxl
    label: GTrXL
    size: {choice: [16, 32, 64]}
    memory_length: {choice: [4, 8, 16]}
    num_heads: {choice: [1, 2]}
    envs:
      repeat_previous: {}
      repeat_first: {memory_length: {choice: [32, 64]}}
      stateless_cartpole: {}
screen: {trials: 3, seeds: 2}
search: {repeats: 6, trials: 2}
test: {seeds: 1}
