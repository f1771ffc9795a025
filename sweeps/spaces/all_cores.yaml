# At about the same number of parameters, which of the built-in cores remembers best?
# Cost: 918 runs, 137.7M steps; about 90 minutes on 2 cores.
name: all_cores
steps: 150_000
envs:
  - {id: repeat_previous, args: {delay: 3}}
  - {id: repeat_first, args: {length: 16}}
  - stateless_cartpole
train:
  lr: {loguniform: [5e-4, 4e-3]}
  gamma: 0.95
  lambda: 0.8
archs:
  mlp: {core: none}
  frame_stack: {params: 50_000, memory_length: 15}
  lstm: &matched {params: 50_000}
  gru: *matched
  mingru: *matched
  lru: *matched
  ffm: *matched
  linear_attention: *matched
  s5: *matched
  lmu: *matched
  slstm: *matched
  mlstm: *matched
  mamba2: *matched
  gated_deltanet: *matched
  trxl: *matched
  trxl_i: *matched
  gtrxl: *matched
search: {repeats: 6, trials: 2}
test: {seeds: 1}
