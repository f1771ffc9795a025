# Ten times the reference workload's memory, sequence length and environments, each beside the original.
# python sweeps/throughput.py --space benchmarks/scaling.yaml --out results/throughput_scaling
name: scaling
envs: [repeat_previous]
archs:
  lstm: {core: lstm}
  lstm_320_envs: {core: lstm, train: {num_envs: 320}}
  lstm_320_steps: {core: lstm, train: {max_seq_len: 320, rollout_length: 640}}
  gtrxl: {core: gtrxl}
  gtrxl_320_envs: {core: gtrxl, train: {num_envs: 320}}
  gtrxl_320_steps: {core: gtrxl, train: {max_seq_len: 320, rollout_length: 640}}
  gtrxl_160_memory: {core: gtrxl, memory_length: 160}
