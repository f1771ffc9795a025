# Through how many steps must gradients flow for a core to learn a delay?
# Cost: 144 runs, 21.6M steps; about 12 minutes on 2 cores.
#
# The shortest sequences cannot span the delay on purpose, so expect a warning about them.
name: max_seq_len
steps: 150_000
envs:
  - {id: repeat_previous, args: {delay: 3}}
train:
  lr: {loguniform: [5e-4, 4e-3]}
  max_seq_len: {grid: [2, 4, 16, 64]}
  gamma: 0.9
  lambda: 0.8
archs:
  lstm: {core: lstm}
  gtrxl: {core: gtrxl, memory_length: 8}
search: {repeats: 6, trials: 2}
test: {seeds: 1}
compare:
  - ["gtrxl[max_seq_len=2]", "lstm[max_seq_len=2]"]
  - ["gtrxl[max_seq_len=4]", "lstm[max_seq_len=4]"]
  - ["gtrxl[max_seq_len=16]", "lstm[max_seq_len=16]"]
  - ["gtrxl[max_seq_len=64]", "lstm[max_seq_len=64]"]
