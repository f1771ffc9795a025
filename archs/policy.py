"""A trained policy: acting with it, and its folder of plain JSON and NumPy files."""

import io
import json
import zipfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from keras import tree

from archs import backend
from archs.acting import GREEDY, ActingStep, Decision
from archs.core import State
from archs.cores.transformer import TrXL
from archs.interface import Packed
from archs.network import Network, classes_of
from archs.references import code_root, using_code_root
from archs.registry import core_class
from archs.saved_code import Record, Untrusted, policy_record, recall
from archs.spec import NetworkSpec
from archs.weights import Weights, flat_shapes, named, using, weights_of

FORMAT_VERSION = 1


class PolicyState(tuple[np.ndarray, ...]):
    """The arrays of a policy's memory. The rest of what its next action depends on comes along as attributes."""

    previous_action: np.ndarray  # packed
    is_starting: bool


class Policy:
    """Call `reset` when an episode starts, and `act` or `act_batch` at each step.

    `begin` and `step` do the same on packed arrays.
    """

    _memory: Sequence[backend.Tensor] | None  # None until it has acted or been given a state

    def __init__(self, spec: NetworkSpec, weights: Weights) -> None:
        self.spec, self.code_root = spec, code_root()
        self.weights = Weights(*(np.asarray(flat, np.float32) for flat in weights))
        self._core, self.network = core_class(spec.core), _network_for(spec.model_dump_json(), classes_of(spec))
        if [tuple(flat.shape) for flat in self.weights] != flat_shapes(self.network):
            raise ValueError("the weights do not fit the network; has its core changed since training?")
        self.begin(1, None, False)

    @classmethod
    def of(cls, network: Network) -> "Policy":
        return cls(network.spec, weights_of(network))

    def reset(self) -> None:
        """Start an episode. This wipes the memory, unless the policy was trained with `reset_state: false`."""
        self._starting = True

    def act(self, observation: Any, reward: float = 0.0) -> Any:
        """An action for the environment. `reward` is the raw reward that followed the previous action."""
        return self._act([observation], reward, False, is_batch=False)[0]

    def act_batch(self, observations: Any, rewards: Any = 0.0, first: Any = False) -> Any:
        """`act` for several copies of the environment, each with its own memory. `first` marks those that have reset.

        The observations are a list, or as a Gymnasium `VectorEnv` gives them. The actions are as one takes them.
        """
        if not isinstance(observations, list):
            observations = self.spec.interface.unbatch(observations)
        if not observations or not {np.shape(rewards), np.shape(first)} <= {(), (len(observations),)}:
            raise ValueError("Give at least one observation, and as many `rewards` and `first` as observations.")
        return tree.map_structure(lambda *copies: np.stack(copies), *self._act(observations, rewards, first, True))

    def _act(self, observations: list[Any], reward: Any, first: Any, is_batch: bool) -> list[Any]:
        interface = self.spec.interface
        packed = interface.pack(observations)
        if len(observations) != self._copies:
            if not self._starting:
                raise ValueError(
                    f"The policy holds the memory of a batch of {self._copies}, but got {len(observations)} "
                    "observations. Call reset() before another size of batch."
                )
            self._resize(len(observations))
        actions = self.step(packed, reward, self._starting or first)
        self._starting, self._is_batch = False, is_batch
        return interface.unpack_actions(actions)

    @property
    def probabilities(self) -> np.ndarray:
        """Of each discrete choice at the latest `act`, one categorical after another."""
        return self._as_asked(self.beliefs()[0])

    @property
    def value(self) -> Any:
        """The critic's estimate at the latest `act`, in the units of training's scaled or normalised rewards."""
        values = self.beliefs()[1]
        return values if self._is_batch else float(values[0])

    @property
    def state(self) -> PolicyState:
        """The memory after the latest `act`. Assigning it to a policy of this shape goes on from there."""
        memory = self._first_memory() if self._memory is None else (np.asarray(part)[0] for part in self._memory)
        state = PolicyState(map(self._as_asked, memory))
        state.previous_action, state.is_starting = self._as_asked(self._row[0, :, self._step.action]), self._starting
        return state

    @state.setter
    def state(self, state: Sequence[Any]) -> None:
        """Plain arrays replace the memory alone, and leave the previous action."""
        parts, shapes = list(state), [tuple(part.shape[1:]) for part in self._first_memory()]
        if has_action := isinstance(state, PolicyState):
            parts, shapes = [*parts, state.previous_action], [*shapes, (self._step.action_width,)]
        parts = [np.array(part, np.float32) for part in parts]
        found = [part.shape for part in parts]
        is_batch = found != shapes if found else self._is_batch
        copies = (found[0][0] if is_batch and found[0] else 1) if found else self._copies
        if is_batch and (not copies or found != [(copies, *shape) for shape in shapes]):
            raise ValueError(f"The state needs arrays of shapes {shapes}, all or none with a batch axis, not {found}.")
        if copies != self._copies:
            self._resize(copies)
        memory = [part.reshape(1, copies, *shape) for part, shape in zip(parts, shapes, strict=True)]
        if has_action:
            self._row[..., self._step.action] = memory.pop()
        self._memory, self._is_batch, self._starting = memory, is_batch, getattr(state, "is_starting", False)

    def _as_asked(self, of_copies: Any) -> np.ndarray:
        return np.array(of_copies if self._is_batch else of_copies[0])

    def beliefs(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the value of each copy at the latest step."""
        if self._decision is None:
            raise ValueError("The policy has no probabilities or value until it has acted.")
        return np.array(self.network.distribution.probabilities(self._decision.logits)), np.array(self._decision.value)

    def named_weights(self) -> dict[str, np.ndarray]:
        return named(self.network, self.weights)

    def check_fits(self, spec: NetworkSpec) -> None:
        """Raises ValueError, naming the first weight that does not fit, unless that network can take these weights."""
        saved, wanted = (
            {name: weight.shape for name, weight in policy.named_weights().items()}
            for policy in (self, Policy.of(Network(spec)))
        )
        for name in {**wanted, **saved}:
            if saved.get(name) != wanted.get(name):
                there, here = (f"of shape {side[name]}" if name in side else "absent" for side in (saved, wanted))
                raise ValueError(
                    f"The weight {name} is {there} in the saved policy, but {here} here. "
                    "Give this architecture the settings in that folder's policy.json."
                )
        if list(saved) != list(wanted) or _last_name(spec.core) != _last_name(self.spec.core):
            raise ValueError(f"The saved policy's core is {self.spec.core}, not {spec.core}.")

    def begin(self, copies: int, seed: int | None, deterministic: bool) -> None:
        self._random = None if deterministic else np.random.default_rng(seed)
        self._starting, self._is_batch = True, copies > 1
        self._resize(copies)

    def _resize(self, copies: int) -> None:
        self._copies, self._step = copies, _acting_step(self.network, copies)
        self._row = np.zeros((1, copies, self._step.width), np.float32)  # a pack of one
        self._row[..., self._step.uniform] = GREEDY
        self._decision: Decision | None = None
        self._memory = None

    def step(self, observation: Packed, reward: Any, first: Any, wipe: Any = False) -> np.ndarray:
        """Packed actions for packed observations. `wipe`, one flag or one per copy, also clears the memory."""
        step, row, images = self._step, self._row[0], [image[None] for image in observation[1:]]
        row[:, step.vector], row[:, step.reward] = observation[0], reward
        row[:, step.first], row[:, step.wipe] = first, wipe
        if self._random is not None:
            row[:, step.uniform] = self._random.random((len(row), self.network.distribution.noise_size), np.float32)
        if self._decision is None:
            # The first step traces the core, which may only then import a module beside it.
            with using_code_root(self.code_root):
                start = tree.map_structure(lambda x: np.asarray(x)[None], (self.weights, self._first_memory()))
                self._held, memory = step.begin(*start)
                decided, self._memory = step(self._held, self._row, images, self._memory or memory)
        else:
            decided, self._memory = step(self._held, self._row, images, self._memory or ())
        self._decision = step.decision(decided[0])
        row[:, step.action] = self._decision.action
        return self._decision.action.copy()

    def _first_memory(self) -> State:
        with using(self.network, self.weights):
            return self.network.refresh(self.network.initial_state(self._copies))

    @property
    def has_window(self) -> bool:
        return issubclass(self._core, TrXL)

    def with_memory_length(self, memory_length: int) -> "Policy":
        """The same weights with another attention window."""
        if not self.has_window:
            raise ValueError(f"The core '{self.spec.core}' has no attention window to change.")
        options = {**self.spec.core_options, "memory_length": memory_length}
        with using_code_root(self.code_root):
            return Policy(self.spec.model_copy(update={"core_options": options}), self.weights)

    def files(self) -> dict[str, bytes]:
        options = self._core.Options(**self.spec.core_options).model_dump(mode="json")
        description = {
            "format": FORMAT_VERSION,
            "network": self.spec.model_dump(mode="json") | {"core_options": options},
        }
        arrays = io.BytesIO()
        np.savez(arrays, trainable=self.weights.trainable, frozen=self.weights.frozen)
        return {"policy.json": json.dumps(description, indent=1).encode(), "weights.npz": arrays.getvalue()}


def load_policy(
    folder: str | Path,
    *,
    deterministic: bool = False,
    seed: int | None = None,
    code: str | Path | None = None,
    accept_code_change: bool = False,
) -> Policy:
    """Load a policy folder. Raises ValueError, naming the folder, if that is not possible.

    A core or encoder of the user's own comes from the sweep's copy. Unless they have run it here before, `code` must
    name its folder. With `accept_code_change`, the files as they are now take the copy's place.
    """
    backend.configure_gpus()
    folder = Path(folder)
    references, named = saved_references(folder), None if code is None else Path(code)
    with _loading(folder):
        root = recall(references, policy_record(folder), named, accept_code_change).root() if references else None
    with using_code_root(root) if root else nullcontext():
        policy = read_policy(folder)
    policy.begin(1, seed, deterministic)
    return policy


def read_policy(folder: Path) -> Policy:
    """With its code from the current code root, for which the caller answers."""
    with _loading(folder):
        return Policy(_saved_spec(folder), saved_weights(folder))


def saved_references(folder: Path) -> list[str]:
    with _loading(folder):
        spec = _saved_spec(folder)
    return [name for name in (spec.core, spec.model.encoder) if name and ":" in name]


def code_record(folder: Path) -> Record:
    with _loading(folder):
        return policy_record(folder)


def check_start(folder: Path, spec: NetworkSpec) -> None:
    """Raises ValueError unless that network can start from the saved policy. Runs none of the folder's code."""
    with _loading(folder):
        saved, weights = _saved_spec(folder), saved_weights(folder)
    for what, there, here in (("core", saved.core, spec.core), ("encoder", saved.model.encoder, spec.model.encoder)):
        if ":" in (there or "") and _last_name(there or "") != _last_name(here or ""):
            raise ValueError(f"The saved policy's {what} is {there}, not {here or 'ours'}.")
    if saved.normalize_obs and spec.standardized_tables and not saved.standardized_tables:
        table = spec.standardized_tables[0]
        divisor = saved.model.image_max or table.image_max
        raise ValueError(f"The saved policy read '{table.name}' as pixels. Set model.image_max: {divisor:g}.")
    model = saved.model.model_copy(update={"encoder": saved.model.encoder and spec.model.encoder})
    saved = saved.model_copy(update={"core": spec.core if ":" in saved.core else saved.core, "model": model})
    with _loading(folder):
        policy = Policy(saved, weights)
    policy.check_fits(spec)


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(f"{error.filename} is missing. Give a folder from the `policy` column of `runs`.") from error
    except Untrusted as error:
        raise ValueError(f"Cannot load the policy in {folder}. {error.with_fix()}") from None
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot load the policy in {folder}: {error}") from error


def _saved_spec(folder: Path) -> NetworkSpec:
    description = json.loads((folder / "policy.json").read_bytes())
    if description["format"] > FORMAT_VERSION:
        raise ValueError(f"its format {description['format']} is newer than this release. Upgrade memsweep")
    return NetworkSpec(**description["network"])


def saved_weights(folder: Path) -> Weights:
    with np.load(folder / "weights.npz", allow_pickle=False) as arrays:
        return Weights(arrays["trainable"], arrays["frozen"])


def _last_name(reference: str) -> str:
    """The same core's file has another path from another space."""
    return reference.rpartition(":")[2]


@lru_cache(maxsize=16)
def _network_for(spec_json: str, classes: Hashable) -> Network:
    """`classes` only tells entries apart."""
    return Network(NetworkSpec.model_validate_json(spec_json))


@lru_cache(maxsize=32)
def _acting_step(network: Network, copies: int) -> ActingStep:
    """Compiling takes about a second. One observation at a time repays that; a short batched evaluation does not."""
    return ActingStep(network, is_compiled=copies == 1)
