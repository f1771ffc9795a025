"""Work that tests do in their own process, on TensorFlow, and in a child on JAX. Results are NumPy or plain data."""

import math
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from keras import tree

import sweeps.engines.fused  # noqa: F401 (sets the backend up as a sweep does)
from archs import backend, load_policy
from sweeps import engines
from sweeps.engines.evaluation import play
from sweeps.engines.fused import trainer
from sweeps.engines.protocol import attempt


class Work:
    def call(self, name, *arguments):
        return getattr(self, name)(*arguments)

    def one_iteration(self, spec):
        """The initial weights, the rollout's logits, values and actions, and the weights after the updates."""
        run = engines.start(spec)
        pack, start = run.trainer, run.state.learned.weights.trainable
        position, trajectory, _ = pack.roll_out([run])
        state, _ = pack.programs.learn(pack.state, pack.numbers, position, trajectory)
        run.close()
        found = (trajectory.logits, trajectory.value, trajectory.action, state.learned.weights.trainable)
        return [start, *pack.part_of(found, run)]

    def train_pack(self, specs, size, checkpoints=None, stop_after=None):
        """For each run: its records, its last checkpoint, its weights, and its evaluation or the name of its error.

        Unless it is to stop, a call makes as many iterations as it may.
        """
        runs = [
            engines.start(spec, saved) for spec, saved in zip(specs, checkpoints or [None] * len(specs), strict=True)
        ]
        pack, results = engines.pack(runs, size), {run: {"records": []} for run in runs}
        while live := [run for run in runs if "end" not in results[run]]:
            for run, points in zip(live, pack.train(live, 0 if stop_after else math.inf), strict=True):
                if isinstance(points[-1], Exception):
                    results[run]["end"] = repr(points.pop())
                elif run.finished or run.iterations_done == stop_after:
                    results[run] |= {"checkpoint": run.checkpoint(), "files": run.policy_files()}
                    results[run]["weights"] = run.state.learned.weights.trainable.tolist()
                    results[run]["end"] = pack.evaluate([run])[0]
                results[run]["records"] += [replace(point, seconds=0) for point in points]
        return list(results.values())

    def guarded_call(self, specs, size):
        """How many iterations a warm pack makes in one `train`, in how many calls, or else what it tried to upload."""
        runs = list(map(engines.start, specs))
        pack, calls = engines.pack(runs, size), []
        pack.train(runs)
        with pytest.MonkeyPatch.context() as patch, backend.forbidding_transfers():
            patch.setattr(trainer, "CALL_SECONDS", math.inf)
            call = backend.Program.__call__
            patch.setattr(backend.Program, "__call__", lambda *arguments: calls.append(1) or call(*arguments))
            points = attempt(pack.train, runs, 1e9)
        return repr(points) if isinstance(points, Exception) else (len(points[0]), len(calls))

    def score(self, folder, spec):
        return play(load_policy(folder), spec).score

    def control_flow(self, spec, size):
        """Of a pack's compiled iteration: its loops, those of them that have a known trip count, and its branches."""
        run = engines.start(spec)
        pack = engines.pack([run], size)
        if backend.NAME == "jax":
            texts = [backend.jit(backend.map_runs(run.iteration)).lower(pack.state, pack.numbers).compile().as_text()]
        else:  # the runs take turns at the parts that are compiled
            state, numbers = tree.map_structure(backend.as_tensor, pack.part_of((pack.state, pack.numbers), run))
            iteration, drawn_from = run.iteration, (state.iteration, numbers.seed)
            acting = (state.learned.weights, state.position, iteration.noise(*drawn_from))
            _, trajectory = iteration.rollout.run(*acting)
            learning = (state.learned, trajectory, numbers.scalars(state.iteration), iteration.order(*drawn_from))
            parts = [(backend.jit(iteration.rollout.run), acting), (iteration.learner.update, learning)]
            texts = [part.experimental_get_compiler_ir(*given)(stage="optimized_hlo") for part, given in parts]
        loops = re.findall(r"^.* while\(.*$", text := "\n".join(texts), re.MULTILINE)
        return len(loops), sum("known_trip_count" in loop for loop in loops), text.count(" conditional(")

    def uniform(self, seed, iteration, purpose, shape):
        return np.asarray(backend.uniform(np.int32(seed), np.int32(iteration), purpose, shape))

    def loaded(self):
        return {name.partition(".")[0] for name in sys.modules}

    def close(self):
        pass
