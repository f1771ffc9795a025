title: POPGym's best scores on six Medium and Hard tasks, with the preset's settings (second-hand figures)
citation: >-
  Morad et al., POPGym: Benchmarking Partially Observable Reinforcement Learning, ICLR 2023, Table 3: on each task the best
  of 13 models, over 3 runs. The figures are second-hand, from a public repository's copy of that table.
cost: 30 runs of 1M to 5M steps; about 45 minutes on 2 cores
minutes: 45
claim: reach
metric: best_return
epoch_steps: 65_536
tolerance: 0.01
definition: >-
  each run's highest mean training return over an epoch of 65,536 steps, the paper's batch. That is biased upward, so the
  final policy's test score stands beside it.
published_steps: 15M
departures:
  - This is not the paper's protocol. The settings are the preset's, which is told nothing of the task.
  - >-
    Cores and budgets were chosen among the GRU, the LRU, the LMU, S5 and the sLSTM in single runs on another seed. So were
    a size of 128 on RepeatPrevious and lower rates on the CartPole and CountRecall, which lie within what `compare` and
    the preset search.
  - POPGym has changed the actions of CountRecall since the paper, so that figure is of a slightly different task.
published:
  - {arch: lmu, env: popgym-RepeatPreviousHard-v0, mean: 0.191}
  - {arch: gru, env: popgym-RepeatFirstMedium-v0, mean: 1.000}
  - {arch: gru, env: popgym-MultiarmedBanditMedium-v0, mean: 0.598}
  - {arch: gru, env: popgym-NoisyPositionOnlyCartPoleMedium-v0, mean: 0.659}
  - {arch: gru, env: popgym-AutoencodeMedium-v0, mean: -0.420}
  - {arch: lmu, env: popgym-CountRecallMedium-v0, mean: -0.519}
space:
  preset: auto
  envs:
    - {id: popgym-RepeatPreviousHard-v0, steps: 2M}
    - {id: popgym-RepeatFirstMedium-v0, steps: 3M}
    - {id: popgym-MultiarmedBanditMedium-v0, steps: 5M}
    - {id: popgym-NoisyPositionOnlyCartPoleMedium-v0, steps: 3M, train: {lr: 7e-4, entropy_coeff: 2e-3}}
    - {id: popgym-AutoencodeMedium-v0, steps: 1M}
    - {id: popgym-CountRecallMedium-v0, steps: 5M, train: {lr: 1e-3, entropy_coeff: 3e-3}}
  archs:
    gru:
      envs:
        - popgym-RepeatFirstMedium-v0
        - popgym-MultiarmedBanditMedium-v0
        - popgym-NoisyPositionOnlyCartPoleMedium-v0
        - popgym-AutoencodeMedium-v0
    lmu:
      envs: {popgym-RepeatPreviousHard-v0: {size: 128}, popgym-CountRecallMedium-v0: {}}
  search: {repeats: 1, trials: 1}
  test: {seeds: 5}
