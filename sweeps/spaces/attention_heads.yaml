# At a fixed width, how many attention heads should GTrXL have?
# Cost: 144 runs, 14.4M steps; about 12 minutes on 2 cores.
name: attention_heads
steps: 100_000
envs:
  - {id: repeat_previous, args: {delay: 7}}
  - {id: memory_chain, args: {length: 8, bits: 2}}
train:
  lr: {loguniform: [5e-4, 4e-3]}
  gamma: 0.95
  lambda: 0.8
archs:
  gtrxl: {core: gtrxl, size: 64, num_heads: {grid: [1, 2, 4, 8]}}
search: {repeats: 6, trials: 2}
test: {seeds: 1}
compare: [[gtrxl, gtrxl]]
