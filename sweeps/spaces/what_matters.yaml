# Which of an LSTM's settings matter, and what does TPE find?
# Cost: 99 runs, 4.0M steps; about a minute on 2 cores.
#
# Each search is long enough for TPE to learn, and the ranges are wide on purpose. See the report's Hyperparameters.
name: what_matters
steps: 40_000
envs:
  - {id: repeat_previous, args: {delay: 3}}
train:
  lr: {loguniform: [1e-4, 3e-2]}
  entropy_coeff: {loguniform: [1e-4, 1e-1]}
  gamma: {uniform: [0.5, 1]}
  lambda: {uniform: [0.5, 1]}
  clip_param: {uniform: [0.1, 0.4]}
archs:
  lstm: {core: lstm, size: 32}
search: {repeats: 3, trials: 32, sampler: tpe}
test: {seeds: 1}
