# The preset's first guess, with no search. Add `--set preset=null` for the fixed defaults.
# python sweeps/run.py --space benchmarks/preset.yaml
name: preset
steps: 200k
envs:
  - {id: repeat_previous, args: {delay: 6}}
  - repeat_first
  - {id: repeat_after_me, args: {delay: 6}}
  - {id: tmaze, args: {length: 12}}
  - {id: memory_chain, args: {length: 15, bits: 2}}
  - stateless_cartpole
  - stateless_pendulum
  - {id: "thermostat.py:Thermostat", name: thermostat}
  - Acrobot-v1
  - popgym-CountRecallEasy-v0
  - popgym-NoisyPositionOnlyPendulumEasy-v0
  - {id: visual_match, args: {shuffle: true}}
archs: [lstm, gtrxl]
search: {trials: 1}
test: {seeds: 5}
