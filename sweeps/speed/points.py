"""What to measure: each workload, on each engine and device, at each point of a grid."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from analysis.errors import InputError
from archs.references import suggest
from sweeps.backends import DEFAULT_BACKEND, Backend
from sweeps.engines import ENGINES, STOCK_CORES
from sweeps.envs.make import describe_env
from sweeps.space import Cell, Space, load_space
from sweeps.space.load import read_document
from sweeps.space.yaml import parse_word
from sweeps.spec import RunConfig
from sweeps.speed.devices import Device
from sweeps.terminal import say

REFERENCE = Path(__file__).with_name("reference.yaml")
SB3 = "sb3"
MOST_POINTS = 1000
_BLOCKS = ("train", "model", "core_options")


@dataclass(frozen=True)
class Point:
    arch: str
    env: str
    engine: str  # one of ENGINES, or a peer: SB3, or a stock core followed by "_stock"
    device: Device
    grid: dict[str, Any]
    config: RunConfig
    plain: bool = False
    backend: Backend = DEFAULT_BACKEND
    pack: int = 1

    @property
    def key(self) -> str:
        measured = [self.arch, self.env, self.engine, self.device, self.grid, self.config.identity()]
        measured += self._unusual
        return "p" + hashlib.sha256(json.dumps(measured, sort_keys=True).encode()).hexdigest()[:15]

    @property
    def label(self) -> str:
        settings = "".join(f" {key}={value}" for key, value in self.grid.items())
        return f"{self.arch}{settings} on {self.env} ({', '.join([self.engine, self.device.label, *self._unusual])})"

    @property
    def _unusual(self) -> list[str]:
        backend = [self.backend] * (self.backend != DEFAULT_BACKEND)
        return [*backend, *[f"pack {self.pack}"] * (self.pack > 1), *["plain"] * self.plain]


def workloads(
    source: str | None,
    archs: list[str] | None,
    envs: list[str] | None,
    overrides: Sequence[str],
    backend: Backend = DEFAULT_BACKEND,
) -> tuple[Space, list[Cell]]:
    """Without a space, the names replace the reference workload's. With one, they pick among its cells."""
    if source is None:
        document, _, _ = read_document(REFERENCE)
        document["archs"] = {name: document["archs"].get(name, name) for name in archs or document["archs"]}
        document["envs"] = envs or document["envs"]
        space = load_space(document, overrides, backend=backend, called="throughput")
        return space, list(space.cells)
    space = load_space(source, overrides, backend=backend)
    cells = [cell for cell in space.cells if not cell.info.is_ceiling]
    for field, wanted in (("arch", archs), ("env", envs)):
        names = [(getattr(cell, field), getattr(cell.info, f"{field}_family")) for cell in cells]
        for name in wanted or []:
            if not any(name in pair for pair in names):
                raise InputError(f"--{field}s: {source} has no '{name}'.{suggest(name, (full for full, _ in names))}")
        cells = [cell for cell, pair in zip(cells, names, strict=True) if not wanted or set(pair) & set(wanted)]
    return space, cells


def make_points(
    cells: list[Cell], grid: list[str], engines: list[str] | None, devices: list[Device], with_peers: bool
) -> list[Point]:
    for engine in engines or []:
        if engine not in ENGINES:
            raise InputError(f"--engines: there is no engine '{engine}'.{suggest(engine, ENGINES)}")
    if with_peers and not find_spec("sb3_contrib"):
        say("warning: sb3-contrib is not installed, so it is left out. Install it: pip install '.[peers]'", stderr=True)
    settings = [cell.resolved(cell.typical_draw) for cell in cells]
    values = _parse_grid(grid, {key for each in settings for block in _BLOCKS for key in each[block]})
    points: dict[str, Point] = {}
    for (cell, resolved), combination, device in product(
        zip(cells, settings, strict=True), product(*values.values()), devices
    ):
        config, applied = _on_grid(cell, resolved, dict(zip(values, combination, strict=True)))
        base = Point(cell.arch, cell.env, config.engine, device, applied, config)
        points |= {point.key: point for point in _variants(base, engines, with_peers)}
        if len(points) > MOST_POINTS:
            raise InputError(f"That is more than {MOST_POINTS:,} points. Use a smaller --grid.")
    if not points:
        names = " or ".join(name for name, engine in ENGINES.items() if not engine.uses_device)
        raise InputError(f"Nothing to measure: the {names} engine runs on the CPU only. Add cpu to --devices.")
    return list(points.values())


def in_packs(points: list[Point], backend: Backend, packs: list[int], plain: bool) -> Iterator[Point]:
    """Only an engine that uses the device has backends, packs and shortcuts."""
    for point in points:
        if point.engine in ENGINES and ENGINES[point.engine].uses_device:
            yield from (replace(point, backend=backend, pack=pack, plain=plain) for pack in packs)
        else:
            yield point


def _parse_grid(grid: list[str], known: set[str]) -> dict[str, list[Any]]:
    values = {}
    for entry in grid:
        path, _, listed = entry.partition("=")
        key = path.strip().rpartition(".")[2]
        if not listed.strip(", "):
            raise InputError(f"--grid {entry}: write KEY=V,V, as in num_envs=32,256.")
        if key not in known:
            raise InputError(f"--grid {entry}: no architecture here has the key '{key}'.{suggest(key, known)}")
        values[key] = [parse_word(word.strip(), (key,)) for word in listed.split(",") if word.strip()]
    return values


def _on_grid(cell: Cell, resolved: dict[str, Any], values: dict[str, Any]) -> tuple[RunConfig, dict[str, Any]]:
    """The config with those values whose key it has, and which those were."""
    blocks = {block: {key: values[key] for key in values if key in resolved[block]} for block in _BLOCKS}
    applied = {key: value for block in blocks.values() for key, value in block.items()}
    try:
        return RunConfig(**resolved | {block: resolved[block] | blocks[block] for block in _BLOCKS}), applied
    except ValidationError as error:
        raise InputError(f"--grid: {cell.arch} cannot take {applied}: {error.errors()[0]['msg']}.") from None


def _variants(point: Point, engines: list[str] | None, with_peers: bool) -> Iterator[Point]:
    config = point.config
    needs_its_own_engine = config.core in STOCK_CORES or config.train.algorithm != "ppo"
    for engine in [config.engine] if needs_its_own_engine or not engines else engines:
        for key, message in ENGINES[engine].refusals([config]):
            raise InputError(f"--engines {engine}: {point.arch}: {key}: {message}")
        if ENGINES[engine].uses_device or not point.device.is_gpu:
            yield replace(point, engine=engine, config=config.model_copy(update={"engine": engine}))
    if not with_peers or config.train.precision != "float32" or point.device.is_gpu:
        return
    interface = describe_env(config.env).interface
    for name, stock in STOCK_CORES.items():
        twin = stock.twin(config, interface)
        if twin and not any(ENGINES[twin.engine].refusals([twin])):
            yield replace(point, engine=f"{name}_stock", config=twin)
    field = interface.fields[0]
    if config.core == "lstm" and find_spec("sb3_contrib") and not field.path and field.kind != "image":
        yield replace(point, engine=SB3)
