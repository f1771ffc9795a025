# How long must GTrXL's attention window be for a given delay, and does a longer one hurt?
# Cost: 180 runs, 18.0M steps; about 16 minutes on 2 cores.
#
# The short windows cannot reach the delay on purpose, so expect warnings about them.
name: memory_length
steps: 100_000
envs:
  - {id: repeat_previous, args: {delay: {grid: [3, 12]}}}
train:
  lr: {loguniform: [5e-4, 4e-3]}
  gamma: 0.9
  lambda: 0.8
archs:
  gtrxl: {core: gtrxl, memory_length: {grid: [4, 8, 16, 32, 64]}}
search: {repeats: 6, trials: 2}
test: {seeds: 1}
