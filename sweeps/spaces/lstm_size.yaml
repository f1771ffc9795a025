# How wide should an LSTM be, and what does the width cost?
# Cost: 90 runs, 13.5M steps; about 10 minutes on 2 cores.
name: lstm_size
steps: 150_000
envs:
  - {id: repeat_previous, args: {delay: 3}}
  - stateless_cartpole
train:
  lr: {loguniform: [5e-4, 4e-3]}
  gamma: 0.95
  lambda: 0.8
archs:
  lstm: {core: lstm, size: {grid: [16, 32, 64, 128, 256]}}
search: {trials: 4}
test: {seeds: 5}
