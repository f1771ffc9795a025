"""A table with a row for each point of a curve, or with a row for each run's final score."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.errors import InputError
from analysis.importers.parsing import RETURNS, LogTable, choose_return, may_be_a_return, seed_of
from analysis.importers.runs import LoggedRun, NotALog, Options, plain, points_of

APPENDED = False
Roles = dict[str, list[str]]
_USUAL_NAMES = {
    "arch": "arch architecture model core algorithm algo alg agent method",
    "env": "env environment env_id env_name task game",
    "seed": "seed random_seed run run_id run_name rep repeat replicate",
    "steps": "steps step env_steps env_step environment_steps timesteps timestep time_steps total_timesteps "
    "time_total_timesteps timesteps_total total_steps global_step agent_steps num_env_steps_sampled_lifetime "
    "frames frame",
    "iterations": "iteration iterations iter training_iteration update updates epoch epochs generation",
    "episode": "episode episodes",
    "length": "episode_length episodic_length ep_len",
    "seconds": "seconds",
    "setting": "",
    "ignore": "",
}
_REMARK = re.compile(r"(^|_)(done|success|solved|won|status|notes?|comments?|remarks?|host(name)?|gpu)(_|$)")
_MEASUREMENT = re.compile(
    r"(^|_)(loss(es)?|\w*time(stamp)?|t|seconds|minutes|hours|date|elapsed|duration|entropy|error|kl|fps|sps"
    r"|returns?|rewards?|rew|score|std|sd|sem|mean|pid|params)(_|$)"
)
_SETTING = re.compile(
    r"(^|_)(lr|learning_rate|gamma|lambda|size|dim|hidden|units|layers|heads|coef|seq|window|context|memory|delay"
    r"|type|fn|mode|limit|scale|shaping|trial|config|variant)(_|$)"
)


def is_header(table: LogTable, options: Options) -> bool:
    roles, metric = _roles(table, options), plain(options.metric or "return")
    has_return = any(may_be_a_return(name) or plain(name) == metric for name in table.header)
    return len(table.header) > 1 and (bool(roles["steps"]) or sum(map(bool, roles.values())) + has_return > 1)


def _roles(table: LogTable, options: Options) -> Roles:
    """The columns that have each role, the foremost first."""
    names, given = set(map(plain, table.header)), {plain(name): role for name, role in options.columns.items()}
    roles = {role: [name for name in usual.split() if name not in given] for role, usual in _USUAL_NAMES.items()}
    for name, role in given.items():
        roles[role].insert(0 if role == "steps" else len(roles[role]), name)
    return {role: [name for name in own if name in names] for role, own in roles.items()}


def read(table: LogTable, options: Options) -> list[LoggedRun]:
    path, roles = table.path, _roles(table, options)
    unknown = [name for name in table.header if plain(name) and not any(plain(name) in own for own in roles.values())]
    metric = choose_return(path, table.header, options.metric, ["return", *RETURNS], or_alike=True)
    if table.rows.empty:
        raise NotALog(f"{path} has a header but no rows.")
    cell = [*roles["arch"], *roles["env"], *roles["setting"]]
    rows = pd.DataFrame({name: _labels(table, name, roles) for name in (*cell, *roles["seed"])}, table.rows.index)
    rows["_cell"] = rows.groupby(cell, sort=False).ngroup() if cell else 0
    rows["_run"] = rows.groupby(["_cell", *roles["seed"]], sort=False).ngroup()
    lengths = roles["length"] if roles["episode"] and not roles["steps"] else []
    others = [*lengths, *roles["iterations"], *roles["episode"]] if rows._run.duplicated().any() else []
    counters = [*roles["steps"], *others]
    steps, returns, seconds = table.numbers(table.find(*counters), table.find(metric), table.find(*roles["seconds"]))
    if counters:
        table.refuse(~np.isfinite(steps), "is not a count. Fill it in, or remove the line.", table.find(*counters))
    episodes = table.texts(column) if (column := table.find(*roles["episode"])) is not None else ""
    rows = rows.assign(_steps=np.nan_to_num(steps), _return=returns, _seconds=seconds, _episode=episodes)
    if lengths:
        rows["_steps"] = rows.groupby("_run")._steps.cumsum()
    if not counters and (not roles["seed"] or options.restarts == "separate"):  # each row is a run
        rows = rows.assign(_row=rows.groupby("_run").cumcount() + 1, _run=np.arange(len(rows)))
    for name in (name for name in unknown if name != metric):
        _ask_if_it_sorts(table, name, rows, has_steps=bool(counters))
    rows = rows.drop_duplicates(["_run", "_steps", "_episode", "_return"])
    if not counters and (rows._run.duplicated().any() or not (cell or roles["seed"])):
        raise InputError(
            f"{path} has no column of steps, and its rows are not one final score for each run. Name that column with "
            "--column NAME=steps, or add --restarts separate if each row is a run."
        )
    counts = counters[0] if counters and not roles["steps"] and not lengths else ""
    run = LoggedRun(path, rows, path.name, "table", metric, counts=counts, has_steps=bool(counters))
    return [_with_points(_named(run, own.iloc[0], roles), own, options) for _, own in rows.groupby("_run")]


def _labels(table: LogTable, name: str, roles: Roles) -> pd.Series:
    column = table.find(name) or 0
    labels = table.texts(column).str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    spellings: dict[str, str] = {}
    for label in labels.unique() if name in (*roles["arch"][:1], *roles["env"][:1], *roles["seed"][:1]) else ():
        if not label:
            table.refuse(labels == "", "is empty. Fill it in, or remove the line.", column)
        if (first := spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)) != label:
            table.refuse(labels == label, f"is also spelled {first!r}. Spell them alike, or rename one.", column)
    return labels


def _ask_if_it_sorts(table: LogTable, name: str, rows: pd.DataFrame, *, has_steps: bool) -> None:
    """Refuses a column that divides a run's rows into curves side by side, or a cell's runs into kinds."""
    rows = rows.assign(_value=table.texts(table.header.index(name))).dropna(subset="_return")
    are_words = rows._value.str.fullmatch(r"(?i)(?!nan$|inf$)[a-z_ ]+").all()  # a loss may also be `mse` or `huber`
    is_setting = _SETTING.search(plain(name)) or are_words
    if _REMARK.search(plain(name)) or (_MEASUREMENT.search(plain(name)) and not is_setting):
        return
    curves = rows.groupby(["_cell", "_run", "_value"], as_index=False)._steps.agg(["min", "max", "size"])
    if not curves.duplicated("_run").any():
        # A value that each run has to itself is a result or an id. Without steps it may count a curve's points.
        kinds = curves[curves._value != ""].groupby("_cell")._value.agg(["nunique", "size"])
        gaps = pd.to_numeric(rows._value, errors="coerce").groupby(rows._cell).diff().dropna()
        counts = "_row" in rows and len(gaps) > 2 and (gaps > 0).mean() > 0.7 and gaps.median() > 1
        sorts = counts or ((kinds["nunique"] > 1) & ((kinds["nunique"] < kinds["size"]) | bool(is_setting))).any()
    else:
        curves = curves.sort_values(["_run", "min"])
        side_by_side = curves["min"] <= curves.groupby("_run")["max"].cummax().groupby(curves._run).shift()
        # A measurement has many values that come only once, and a remark leaves most rows blank.
        are_curves = (curves["size"] > 1).mean() > 0.9 and (curves._value != "").all()
        is_measured = rows._value.nunique() > 20 and rows._value.str.fullmatch(r"-?\d*[.,]\d+").any()
        distinct = rows.drop_duplicates(["_run", "_steps", "_episode", "_return"])
        clashes = [distinct.duplicated(["_run", "_steps", "_episode", *more]).sum() for more in ([], ["_value"])]
        sorts = not is_measured and (clashes[1] < clashes[0] or (are_curves and side_by_side.any()))
    if sorts:
        flag = f"--column {plain(name)}="
        raise InputError(
            f"{table.path}: the column {name!r} sorts the rows into several curves. Say what it holds: {flag}seed for "
            f"runs of one configuration, {flag}setting, {flag}arch or {flag}env to keep them apart, or {flag}ignore."
            + f" If it is the missing column of steps, add {flag}steps."
            * (not has_steps)
        )


def _named(run: LoggedRun, row: pd.Series, roles: Roles) -> LoggedRun:
    """A second column of environments, such as a suite's task, extends the name. One of models is a setting."""
    arch = row[roles["arch"][0]] if roles["arch"] else ""
    env = "/".join(dict.fromkeys(row[name] for name in roles["env"]))
    settings = {name: row[name] for name in (*roles["arch"][1:], *roles["setting"])}
    seeds = [row[name] for name in roles["seed"]] + ([f"of row {row['_row']}"] if "_row" in row else [])
    number = seed_of(seeds[0]) if seeds else None
    own = f"seed {seeds[0] if number is None else number}" if seeds else run.identity
    identity = ", ".join([own, *seeds[1:], *settings.values()])
    # The name of a run, such as `lstm_seed0`, may be all that tells its architecture.
    titles = [row[name] for name in roles["seed"] if name.startswith("run") and not arch]
    chosen = {key: name for key, name in (("arch", arch), ("env", env)) if name}
    run = replace(run, arch=arch, env=env, chosen=chosen, seed=number, settings=settings)
    return replace(run, identity=identity, named_seed=bool(seeds), titles=(run.path.stem, *titles[:1]))


def _with_points(run: LoggedRun, rows: pd.DataFrame, options: Options) -> LoggedRun:
    steps = rows._steps.to_numpy()
    stretches = np.diff([0, *np.flatnonzero(np.diff(steps) < 0) + 1, len(steps)])
    numbers = np.sort(pd.to_numeric(rows._episode, errors="coerce"))
    per_episode = True if len(rows) > 1 and (np.diff(numbers) == 1).all() else None
    # Long rising stretches are logs that were put one after another. Short ones are rows in no order.
    in_stretches = len(stretches) > 1 and np.sort(stretches)[-2] > 2 and stretches.mean() > 3
    if options.restarts or (in_stretches and steps[stretches[0]] <= 2 * steps[:2].max()):
        points = points_of(steps, rows._return, rows._seconds, part=np.repeat(np.arange(len(stretches)), stretches))
        return replace(run, curve=points, per_episode=per_episode)
    known = rows.dropna(subset="_return")
    if (clashes := known.duplicated(["_steps", "_episode"])).any() and not options.per_episode:
        line = clashes.idxmax()
        raise InputError(
            f"{run.path}, line {line}: line {(known._steps == known._steps[line]).idxmax()} gives another return for "
            "the same run and steps. Give each run a seed of its own, or add --restarts separate if runs follow one "
            "another, or --per-episode if each row is an episode."
        )
    rows = rows.sort_values("_steps", kind="stable")
    if not per_episode and not options.per_episode and known._steps.duplicated().any():  # an evaluation's episodes
        rows, per_episode = rows.groupby("_steps", as_index=False)[["_return", "_seconds"]].mean(), False
    return replace(run, curve=points_of(rows._steps, rows._return, rows._seconds), per_episode=per_episode)
