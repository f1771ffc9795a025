# How wide should an LSTM be, and what does the width cost?
# Cost: 180 runs, 27.0M steps; about 20 minutes on 2 cores.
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
search: {repeats: 6, trials: 2}
test: {seeds: 1}
