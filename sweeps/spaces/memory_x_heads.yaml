# Does a longer attention window call for more heads?
# Cost: 162 runs, 16.2M steps; about 14 minutes on 2 cores.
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
search: {repeats: 6, trials: 2}
test: {seeds: 1}
