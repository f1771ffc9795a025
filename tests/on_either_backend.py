"""Work that tests do in their own process, on TensorFlow, and in a child on JAX. Results are NumPy or plain data."""

import re
import sys
from dataclasses import replace

import numpy as np
from keras import tree

import sweeps.engines.fused  # noqa: F401 (sets the backend up as a sweep does)
from archs import backend, load_policy
from sweeps import engines
from sweeps.engines.evaluation import play


class Work:
    def call(self, name, *arguments):
        return getattr(self, name)(*arguments)

    def one_iteration(self, spec):
        """The initial weights, the rollout's logits, values and actions, and the weights after the updates."""
        trainer = engines.start(spec)
        start, trajectory = trainer.learned.weights.trainable, trainer.collect()
        trainer.learn(trajectory)
        trainer.close()
        found = (start, trajectory.logits, trajectory.value, trajectory.action, trainer.learned.weights.trainable)
        return [np.asarray(part) for part in found]

    def train_pack(self, specs, size, checkpoints=None, stop_after=None):
        """For each run: its records, its last checkpoint, its weights, and its evaluation or the name of its error."""
        runs = [
            engines.start(spec, saved) for spec, saved in zip(specs, checkpoints or [None] * len(specs), strict=True)
        ]
        pack, results = engines.pack(runs, size), {run: {"records": []} for run in runs}
        while live := [run for run in runs if "end" not in results[run]]:
            for run, point in zip(live, pack.train(live), strict=True):
                if isinstance(point, Exception):
                    results[run]["end"] = repr(point)
                    continue
                results[run]["records"].append(replace(point, seconds=0))
                if run.finished or run.iteration == stop_after:
                    pack.unstack([run])
                    results[run] |= {"checkpoint": run.checkpoint(), "files": run.policy_files()}
                    results[run]["weights"] = np.asarray(run.learned.weights.trainable).tolist()
                    results[run]["end"] = pack.evaluate([run])[0]
        return list(results.values())

    def score(self, folder, spec):
        return play(load_policy(folder), spec).score

    def loops(self, spec):
        """How many loops the rollout and the updates compile to, and how many of them have a known trip count."""
        trainer = engines.start(spec)
        programs, draws, trajectory = trainer.programs, trainer.draw(0), trainer.trial_rollout()
        texts = [
            compiled_text(programs.rollout.roll_out, trainer.learned.weights, trainer.position, draws.uniform),
            compiled_text(programs.learner.update, trainer.learned, trajectory, draws.scalars, draws.order),
        ]
        loops = [re.findall(r"^.* while\(.*$", text, re.MULTILINE) for text in texts]
        return [(len(found), sum("known_trip_count" in loop for loop in found)) for found in loops]

    def loaded(self):
        return {name.partition(".")[0] for name in sys.modules}

    def close(self):
        pass


def compiled_text(function, *arguments):
    arguments = tree.map_structure(backend.as_tensor, arguments)
    if backend.NAME == "jax":
        return backend.jit(function).lower(*arguments).compile().as_text()
    return backend.jit(function).experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")
