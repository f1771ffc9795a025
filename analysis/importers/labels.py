"""What the name of a folder, a file or a run says, once seeds, counters and dates are taken out of it."""

import re
from pathlib import Path
from typing import NamedTuple

_ALGORITHMS = """a2c a3c acer appo ars c51 cql crossq ddpg dqn dreamer dreamerv3 impala marwil maskableppo ppg ppo ppo2
pqn qrdqn r2d2 rainbow recurrentppo reinforce sac td3 tqc trpo vpg"""
_CORES = "attention ffm gru gtrxl lru lstm mamba mamba2 mingru mlp rnn transformer trxl"
_KNOWN = {*_ALGORITHMS.split(), *_CORES.split()}

_KINDS_OF_LOG = r"logs?|tb|tensorboard|events|summar(y|ies)|monitors?|train(ing)?|envs?|files"
_EVALUATION = r"eval(uations?)?|valid(ation)?|test"
_INSIDE_A_RUN = re.compile(rf"(({_KINDS_OF_LOG}|{_EVALUATION})[_-]?)+")
_EMPTY_WORD = re.compile(
    rf"{_INSIDE_A_RUN.pattern}|runs?|results?|outputs?|seeds?|trial|rep|version|offline-run|progress|evaluations"
)

_CLEANRL = re.compile(r"(?P<env>.+?)__(?P<arch>.+)__(?P<seed>\d{1,18})__\d[\d._-]*")
_TUNE_TRIAL = re.compile(r"(?P<trainable>.+?)(_[0-9a-f]{5}_\d{5}(_\d+)?|_0\d{4}|_[0-9a-f]{8}_\d+)(_(?P<tag>.*))?")
_DATE_ONWARDS = re.compile(r"(?<!\d)(20\d\d-\d\d-\d\d|20\d{6}[_T-]?\d{4}|\d\d-\d\d-\d\d$|[A-Z][a-z]{2}\d\d_\d\d-).*")
_LEADING_DATE = re.compile(r"^20\d\d-?\d\d-?\d\d([_T-]\d\d[:-]?\d\d([:-]?\d\d)?)?[_-](?=[A-Za-z])")
_UNIQUE_ID = re.compile(r"(?<![a-z\d])((?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}|1\d{9}(\.\d+)?)$")
_SEED = re.compile(r"[ _,-]*(?<![a-z\d])(?:seed[ _=:-]*|s)(\d{1,18})(?![a-z\d]|\.\d)", re.IGNORECASE)
_COUNT = re.compile(r"(^|(?<!\de)[ _-])(\(?\d+\)?|[a-z])$|(?<=[^\W\d])(?<!-v)\d+$")
_ENV_ID = re.compile(r".+-v\d+")
_LEADING_ALGORITHMS = re.compile(rf"^(({'|'.join(sorted(_KNOWN))})[_-])+", re.IGNORECASE)
_EDGES = " _-.,="


class Label(NamedTuple):
    text: str = ""  # empty if nothing is left but a word such as `logs`
    env: str = ""
    seed: int | None = None
    of_one_run: bool = False  # the name held a seed, a counter, a date or an id
    stated: bool = False  # `text` and `env` stand where a tool writes the algorithm and the environment
    doubtful_count: str = ""  # a last number or letter that was taken for a count of runs, but may mean something


def read_label(name: str, *, counted: bool, known_env: str = "") -> Label:
    """`counted` says that a number at the end counts runs, as in `PPO_2`. Further up a path it is part of the name."""
    if cleanrl := _CLEANRL.fullmatch(name):
        return Label(cleanrl["arch"], cleanrl["env"], int(cleanrl["seed"]), of_one_run=True, stated=True)
    text = _UNIQUE_ID.sub("", _DATE_ONWARDS.sub("", _LEADING_DATE.sub("", name))).strip(_EDGES)
    seed = _SEED.search(text)
    text = _SEED.sub("", text).strip(_EDGES)
    label = Label(seed=int(seed[1]) if seed else None, of_one_run=text != name)
    if trial := _TUNE_TRIAL.fullmatch(text):
        algorithm, _, env = trial["trainable"].partition("_")
        text, env = (algorithm, env) if is_algorithm(algorithm) else (trial["trainable"], "")
        tag = f"[{trial['tag']}]" if trial["tag"] else ""
        return label._replace(text=text + tag, env=env, of_one_run=True)
    count = _COUNT.search(text)
    if count and _words(text)[-1] not in _KNOWN and text.lower() != known_env.lower():
        rest = text[: count.start()].strip(_EDGES)
        if _split_env(rest, known_env)[1]:
            text, label = rest, label._replace(of_one_run=True)
        elif counted and not seed:
            number = count[0].strip(_EDGES + "()")
            certain = number.isdecimal() and (rest.lower() in _ALGORITHMS.split() or _says_nothing(rest))
            text, label = rest, label._replace(of_one_run=True, doubtful_count="" if certain else number)
    text, env = _split_env(text, known_env)
    return label._replace(text="" if _says_nothing(text) else text, env=env)


def is_algorithm(text: str) -> bool:
    """Whether the text holds the name of a well-known algorithm or memory core."""
    return bool(algorithms_in(text))


def algorithms_in(text: str) -> frozenset[str]:
    return frozenset(_KNOWN.intersection(_words(text)))


def run_folder(log: Path) -> Path:
    """The log's folder or, if that only sorts a run's logs by kind as `tb` and `eval` do, the one above."""
    return next(folder for folder in log.parents if not _INSIDE_A_RUN.fullmatch(folder.name.lower()))


def is_evaluation_log(log: Path) -> bool:
    """As in `eval.csv`, `run/test/` or `eval/seed0/`. Further up a path, `test` is too common a name to tell."""
    own, *above = [folder.name.lower() for folder in log.parents[:3]]
    names = [log.stem.lower(), own, *(name for name in above if name != "test")]
    return any(_INSIDE_A_RUN.fullmatch(name) and re.search(_EVALUATION, name) for name in names)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower()) or [""]


def _says_nothing(text: str) -> bool:
    return not text or bool(_EMPTY_WORD.fullmatch(text.lower()))


def _split_env(text: str, known_env: str) -> tuple[str, str]:
    """`ppo_CartPole-v1` as `ppo` and `CartPole-v1`."""
    spelled = known_env.replace("/", "-")
    if text and text.lower() == spelled.lower():
        return "", known_env
    if _ENV_ID.fullmatch(spelled) and spelled in text:
        return text.replace(spelled, "").strip(_EDGES), known_env
    if not _ENV_ID.fullmatch(text):
        return text, ""
    env = _LEADING_ALGORITHMS.sub("", text)
    return (text.removesuffix(env).strip(_EDGES), env) if _ENV_ID.fullmatch(env) else (text, "")
