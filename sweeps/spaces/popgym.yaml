# Which core is best across a sample of POPGym's easy environments?
# Cost: 360 runs, 360.0M steps; about 5 hours on 2 cores.
#
# POPGym's own results (Morad et al., 2023) train far longer, so these scores are not comparable with them.
name: popgym
steps: 1_000_000
envs:
  - popgym-RepeatPreviousEasy-v0
  - popgym-RepeatFirstEasy-v0
  - popgym-CountRecallEasy-v0
  - popgym-AutoencodeEasy-v0
  - popgym-PositionOnlyCartPoleEasy-v0
  - popgym-HigherLowerEasy-v0
train:
  lr: {loguniform: [2e-4, 3e-3]}
  gamma: {choice: [0.9, 0.99]}
  rollout_length: 128
  max_seq_len: 128
model: {prev_actions: 1}
archs:
  mlp: {core: none, prev_actions: 0}
  lstm: {core: lstm}
  gru: {core: gru}
  ffm: {core: ffm}
  gtrxl: {core: gtrxl, memory_length: 64}
search: {repeats: 4, trials: 2}
test: {seeds: 1}
