"""`memsweep evaluate`: score a saved policy on fresh episodes."""

import argparse
import io
import json
import math
import os
import statistics
import sys
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.errors import InputError
from archs.references import using_code_root
from sweeps.backends import BACKENDS, backend_variables, check_backend

if TYPE_CHECKING:
    from analysis.fingerprints import Fingerprint
    from archs.saved_code import Record
    from sweeps.engines.evaluation import Played
    from sweeps.spec import RunSpec
    from sweeps.watching.trace import Trace

_SUFFIXES = {"trace": (".csv",), "video": (".gif",), "dependence": (".png", ".pdf")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY_DIR", type=Path, help="a folder from the `policy` column of `runs`")
    parser.add_argument("--episodes", type=int, metavar="N", help="how many to play (default: as in the sweep)")
    parser.add_argument(
        "--deterministic",
        action=argparse.BooleanOptionalAction,
        help="take the likeliest action instead of sampling (default: as in the sweep)",
    )
    parser.add_argument(
        "--env-arg",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change an argument of the environment, as in delay=8; may be repeated",
    )
    parser.add_argument("--memory-length", type=int, metavar="N", help="another attention window than in training")
    parser.add_argument("--seed", type=int, help="default: the run's own, which gives the stored score again")
    parser.add_argument("--code", type=Path, metavar="DIR", help="allow the policy to run the code in DIR")
    parser.add_argument(
        "--accept-code-change", action="store_true", help="use your current files, and accept a changed environment"
    )
    parser.add_argument("--backend", choices=BACKENDS, help="any saved policy runs on either (default: tensorflow)")
    parser.add_argument("--trace", type=Path, metavar="FILE.csv", help="write every step of the scored episodes")
    parser.add_argument("--video", type=Path, metavar="FILE.gif", help="render up to three episodes")
    parser.add_argument(
        "--dependence", type=Path, metavar="FILE.png", help="draw how much the action depends on earlier observations"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from sweeps.engines.evaluation import with_env_args
    from sweeps.engines.memory import EPISODE_BYTES
    from sweeps.engines.saved import play_saved
    from sweeps.envs.make import describe_env
    from sweeps.machine import usable_memory
    from sweeps.terminal import say
    from sweeps.watching.trace import Trace

    for option, lowest in (("episodes", 1), ("memory_length", 1), ("seed", 0)):
        if getattr(args, option) is not None and getattr(args, option) < lowest:
            raise InputError(f"--{option.replace('_', '-')} must be at least {lowest}.")
    if (args.episodes or 0) * EPISODE_BYTES > usable_memory():
        raise InputError(f"The returns of {args.episodes:,} episodes would not fit in memory. Lower --episodes.")
    _check_outputs(args)
    if args.backend:
        check_backend(args.backend)
        os.environ.update(backend_variables(args.backend))
    trained, fingerprint = _read_origin(args.policy)
    spec = with_env_args(_with_options(trained, args), dict(map(_parse_argument, args.env_arg)))
    if args.json:
        _keep_native_output_off_stdout()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    root = _code_root(args, trained)
    spec, notes = _with_habits(spec, trained, None if args.accept_code_change else fingerprint, root)
    with using_code_root(root), redirect_stdout(sys.stderr) if args.json else nullcontext():
        try:
            # The policy first: an environment that imports RLlib before TensorFlow turns eager execution off.
            policy = _load(args.policy, args.memory_length)
            facts = describe_env(spec.config.env)
        except ValueError as error:
            raise InputError(str(error)) from error
        interface = policy.spec.interface
        if not (interface.fits(facts.interface) or interface.fits(facts.legacy_interface)):
            raise InputError("The environment's observation or action space is not the one this policy trained on.")
        try:
            trace = Trace(policy) if args.trace else None
            played = play_saved(policy, spec, watch=trace)
            summary = _summary(played, notes) | _write_views(args, policy, spec, trace)
        except Exception as error:
            say(f"The evaluation failed: {type(error).__name__}: {error}", stderr=True)
            return 1
    if args.json:
        print(json.dumps(summary))
        return 0
    spread = "" if summary["standard_error"] is None else f" (standard error {summary['standard_error']:.2g})"
    where = " ".join([spec.env, *args.env_arg])
    say(f"score {played.score:.6g}{spread} over {summary['episodes']} episodes of {where}")
    for line in (*(f"{key} {value:.6g}" for key, value in played.metrics.items()), *summary["notes"]):
        say(line)
    if changes := summary.get("dependence"):
        peak = changes.index(max(changes))
        say(f"The action depends most on the observation {peak} steps back, which changes it by {max(changes):.2g}.")
    for path in filter(None, (getattr(args, option) for option in _SUFFIXES)):
        say(f"Wrote {path}.")
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    from analysis.files import check_replaceable

    for option, suffixes in _SUFFIXES.items():
        if (path := getattr(args, option)) is None:
            continue
        if path.suffix.lower() not in suffixes:
            raise InputError(f"--{option} {path}: give a file that ends in {' or '.join(suffixes)}.")
        if os.path.isdir(path) or not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):  # noqa: PTH112
            raise InputError(f"--{option} {path}: cannot write there. Give a file in a folder that exists.")
        check_replaceable(path.parent, path.name, [path.name])


def _write_views(args: argparse.Namespace, policy: Any, spec: "RunSpec", trace: "Trace | None") -> dict[str, Any]:
    """The files that were asked for. Returns what they add to the summary."""
    from analysis.files import write_file

    if trace:
        write_file(args.trace, trace.table().to_csv(index=False).encode())
    if args.video:
        from sweeps.watching.video import write_video

        write_video(policy, spec, args.video)
    if not args.dependence:
        return {}
    from sweeps.watching.dependence import write_dependence

    return {"dependence": write_dependence(policy, spec, args.dependence).tolist()}


def _keep_native_output_off_stdout() -> None:
    """Point descriptor 1, to which native code and child processes print, at stderr. `sys.stdout` stays where it was.

    This is never undone, because C may hold on to its output until the process exits.
    """
    sys.stdout.flush()
    with suppress(io.UnsupportedOperation):  # a caller has put a stream with no descriptor in `sys.stdout`
        if sys.stdout.fileno() == 1:
            sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)


def _read_origin(folder: Path) -> tuple["RunSpec", "Fingerprint | None"]:
    from sweeps.spec import RunSpec

    path = folder / "origin.json"
    if not path.is_file():
        example = next(folder.glob("*/*/origin.json"), None) or next(folder.glob("*/origin.json"), None)
        hint = f", such as {example.parent}" if example else ""
        raise InputError(f"{folder} holds no origin.json. Give a folder from the `policy` column of `runs`{hint}.")
    try:
        origin = json.loads(path.read_bytes())
        return RunSpec.model_validate(origin["spec"]), origin.get("fingerprint")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or from a newer release: {str(error).splitlines()[0]}") from error


def _code_root(args: argparse.Namespace, spec: "RunSpec") -> Path:
    from archs.policy import saved_references
    from sweeps.space.stored import Vouching, recall_code
    from sweeps.space.user_files import references_among

    try:
        references = [*references_among([(("env",), spec.config.env.model_dump())]), *saved_references(args.policy)]
    except ValueError as error:
        raise InputError(str(error)) from error
    if not references:
        return Path.cwd()
    vouching = Vouching(args.code, args.accept_code_change, args.command_line)
    return recall_code(f"The policy in {args.policy}", references, _record(args.policy, spec), vouching).root()


def _record(policy: Path, spec: "RunSpec") -> "Record":
    """A policy from an earlier release says only where its code was. Its store, if it is there, knows more."""
    from archs.saved_code import Record, policy_record
    from sweeps.space.stored import read_stored_space

    record = policy_record(policy)
    with suppress(InputError, KeyError):
        if not record.digests:
            stored = read_stored_space(policy.resolve().parents[1])
            names = [*stored.meta["files_used"]["env"][spec.env], *stored.meta["files_used"]["arch"][spec.arch]]
            return Record({name: stored.meta["code"][name] for name in names}, None, stored.record.original)
    return record


def _with_habits(
    spec: "RunSpec", trained: "RunSpec", fingerprint: "Fingerprint | None", root: Path
) -> tuple["RunSpec", list[str]]:
    """Also refuses an environment that has changed. It is played in a new process, as it was before training."""
    from analysis.fingerprints import differ
    from sweeps.engines.evaluation import with_env_args
    from sweeps.envs.behaviour import needs_playing
    from sweeps.space.environments import behaviours_of

    if not needs_playing(spec.config.env):
        return spec, []
    played = [trained, spec] if fingerprint else [spec]
    *as_trained, behaviour = behaviours_of([with_env_args(each, {}).config.env for each in played], root)
    if fingerprint and differ(fingerprint, as_trained[0].fingerprint):
        raise InputError(
            f"The behaviour of {spec.env} has changed since this policy was scored. Has a data file or an "
            "installed package changed? Undo that, or pass --accept-code-change to score it as it is now."
        )
    return spec.model_copy(update={"habits": spec.habits | behaviour.habits}), behaviour.notes(spec.env)


def _with_options(spec: "RunSpec", args: argparse.Namespace) -> "RunSpec":
    given = {key: value for key in ("episodes", "deterministic") if (value := getattr(args, key)) is not None}
    config = spec.config.model_copy(update={"evaluation": spec.config.evaluation.model_copy(update=given)})
    return spec.model_copy(update={"config": config, "seed": spec.seed if args.seed is None else args.seed})


def _parse_argument(text: str) -> tuple[str, Any]:
    from sweeps.space.problems import Problems
    from sweeps.space.yaml import read_text

    key, equals, value = text.partition("=")
    if not key or not equals:
        raise InputError(f"--env-arg {text}: write it as KEY=VALUE, as in delay=8.")
    problems = Problems("--env-arg")
    parsed = read_text(value, problems, at=(key,), with_lines=False)
    problems.raise_if_any()
    return key, parsed


def _load(folder: Path, memory_length: int | None) -> Any:
    from archs import backend
    from archs.policy import read_policy

    backend.configure_for_training()  # the same threads, precision and use of GPU memory as when it was scored
    policy = read_policy(folder)
    return policy if memory_length is None else policy.with_memory_length(memory_length)


def _summary(played: "Played", notes: list[str]) -> dict[str, Any]:
    returns = [episode.raw_return for episode in played.episodes]
    error = statistics.stdev(returns) / math.sqrt(len(returns)) if len(returns) > 1 else None
    return {
        "score": played.score,
        "standard_error": error,
        "episodes": len(returns),
        "info": played.metrics,
        "notes": [*played.notes(), *notes],
    }
