# Does every core beat the memoryless floor? Repeat the symbol of 3 steps ago, with the settings of the throughput benchmark.
# python sweeps/run.py --space benchmarks/every_core.yaml
name: every_core
preset: null
steps: 60k
envs: [repeat_previous]
train:
  num_envs: 32
  rollout_length: 64
  max_seq_len: 32
  num_epochs: 4
  num_minibatches: 4
  lr: 2e-3
  gamma: 0.9
  lambda: 0.8
  entropy_coeff: 0.01
model: {fcnet_hiddens: [64], vf_share_layers: true}
archs:
  none: {}
  lstm: {size: 64}
  gtrxl: {layers: 1, size: 64, num_heads: 2, memory_length: 16}
  gru: {}
  trxl: {}
  trxl_i: {}
  frame_stack: {}
  lru: {}
  mingru: {}
  ffm: {}
  linear_attention: {}
  s5: {}
  slstm: {}
  mlstm: {}
  lmu: {}
  mamba2: {}
  gated_deltanet: {}
test: {seeds: 2}
