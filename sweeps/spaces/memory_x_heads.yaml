# Does a longer attention window call for more heads?
# Cost: 81 runs, 8.1M steps; about 7 minutes on 2 cores.
name: memory_x_heads
steps: 100_000
envs:
  - {id: repeat_previous, args: {delay: 7}}
train:
  lr: {loguniform: [5e-4, 4e-3]}
  gamma: 0.9
  lambda: 0.8
archs:
  gtrxl:
    core: gtrxl
    memory_length: {grid: [8, 16, 32]}
    num_heads: {grid: [1, 2, 4]}
search: {trials: 4}
test: {seeds: 5}
