# At the same number of parameters and the same budget, how far back can each core remember?
# Cost: 1224 runs, 367.2M steps at most; as cores stop early, about 730 runs and 70 minutes on 2 cores.
name: leaderboard
seed: 2070
steps: 300k
envs:
  - {id: repeat_first, label: Holding a cue, horizon: length, args: {length: &doubling {grid: [4, 8, 16, 32, 64, 128, 256, 512]}}}
  - {id: repeat_previous, label: Recalling in order, horizon: delay, args: {delay: *doubling, length: 1023}}
  - {id: count_recall, label: Counting, horizon: cards, args: {cards: *doubling}}
train: {gamma: 0.5}  # each answer is paid at once, so these tasks test memory and not the assignment of credit
model: {fcnet_hiddens: [32], prev_actions: 0}  # the previous action could carry the cue without any core
archs:
  none: {label: No memory}
  frame_stack: {params: 20k}
  lstm: &matched {params: 20k}
  gru: *matched
  mingru: *matched
  slstm: *matched
  mlstm: *matched
  lru: *matched
  s5: *matched
  mamba2: *matched
  lmu: *matched
  ffm: *matched
  linear_attention: *matched
  gated_deltanet: *matched
  trxl: *matched
  trxl_i: *matched
  gtrxl: *matched
search: {repeats: 3, trials: 1}
