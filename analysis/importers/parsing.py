"""What the readers share: text, tables as people and spreadsheets save them, names of returns, and settings."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import yaml

from analysis.errors import InputError
from analysis.importers.runs import LoggedRun, NotALog, Options, plain
from analysis.text import listing

MOST_FILE_BYTES = 1_000_000_000
MOST_LINE_BYTES = 10_000_000
MOST_LINES = 10_000_000
MOST_COLUMNS = 50_000
MOST_FIELDS = 100_000_000
_MOST_SETTINGS_BYTES = 10_000_000
_HEADER_WITHIN = 50  # lines

_BLANKS = ["", "na", "n/a", "#n/a", "null", "none", "-"]
_NOT_FINITE = r"[+-]?(nan|inf|infinity)"
_NUMBER = {
    mark: rf"[+-]?(([1-9][0-9]{{0,2}}([{group} '][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?"
    for mark, group in (".,", ",.")
}
_TOTALS = ("total", "totals", "grand total", "sum")

_RLLIB_RETURNS = ("episode_return_mean", "episode_reward_mean")
PROGRESS_RETURNS = [group + name for group in ("env_runners/", "", "sampler_results/") for name in _RLLIB_RETURNS]
PROGRESS_RETURNS.append("rollout/ep_rew_mean")
TUNE_PREFIX = "ray/tune/"
_TUNE_RETURNS = [TUNE_PREFIX + name for name in PROGRESS_RETURNS]
RETURNS = ("episode/reward_mean", "charts/episodic_return", *PROGRESS_RETURNS, *_TUNE_RETURNS, "reward/reward")
_RETURN = re.compile(r"(^|_)(ep|episode)?(returns?|ret|rewards?|rew|scores?)(_|$)")
_NOT_A_RETURN = re.compile(r"(^|_)(std|sd|sem?|stderr|var|min|max|best|loss|scale|clip|norm|ci|low|high)(_|$)")

# These differ between runs of one configuration, as does an object's address.
_INCIDENTAL = re.compile(
    r"seed|log_?dir|(output|train|save)_dir|run_name|wandb|hf_entity|trial_index|^git_|^cli_args/| at 0x"
    r"|^(env|env_id|env_name|exp_name|experiment|command_line|track|cuda|device|capture_video|save_model|upload_model)$"
)


def check_limit(where: object, amount: int, limit: int, unit: str = "bytes") -> None:
    if amount > limit:
        raise InputError(f"{where} has more than {limit:,} {unit}, which is the limit. Keep only steps and returns.")


def read_text(path: Path, limit: int = MOST_FILE_BYTES) -> str:
    check_limit(path, path.stat().st_size, limit)
    with path.open(encoding="latin-1") as file:  # a byte is a character, so no more than the limit is ever held
        for number, line in enumerate(iter(lambda: file.readline(MOST_LINE_BYTES + 1), ""), 1):
            check_limit(path, len(line), MOST_LINE_BYTES, "bytes in a line")
            check_limit(path, number, MOST_LINES, "lines")
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=np.inf)
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)  # it ranks λ below Î»
    if decoded is None:
        raise NotALog(f"{path} is not text. Save it as UTF-8.")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a").replace("\0", "")


@dataclass(frozen=True)
class LogTable:
    """`rows` holds text. Its columns are numbered, because two may have one name, and its index is the line."""

    path: Path
    separator: str
    preamble: list[str]
    header: list[str]
    rows: Any = None

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that the table has."""
        header = [plain(name) for name in self.header]
        name = next((name for name in map(plain, names) if name in header), None)
        if name is not None and header.count(name) > 1:
            raise InputError(f"{self.path} has two columns named {name!r}. Rename or remove one.")
        return None if name is None else header.index(name)

    def texts(self, column: int) -> pd.Series:
        return self.rows[column].str.normalize("NFC").str.replace(r"[\s\xa0]+", " ", regex=True).str.strip()

    def numbers(self, count: int | None, *others: int | None) -> list[np.ndarray]:
        """Columns as floats: NaN where blank or absent, and infinite where the file says NaN or infinity.

        They are read together, to settle the decimal mark. In `count`, which holds steps, 4.000 is never taken for 4.
        """
        columns = {column: _digits(self.rows[column]) for column in (count, *others) if column is not None}
        marks = {column: _decimal_marks(cells) for column, cells in columns.items()}
        parsed: dict[int | None, np.ndarray] = {}
        for column, cells in columns.items():
            shown = marks[column] or set().union(*marks.values())
            mark = "," if shown == {","} else "."
            doubtful = mark if column == count and not marks[column] else ""
            if len(shown) != 1:
                doubtful += ".," if self.separator == ";" else ","
            parsed[column] = self._parse(column, cells, mark, doubtful)
        return [parsed.get(column, np.full(len(self.rows), np.nan)) for column in (count, *others)]

    def refuse(self, wrong: Any, problem: str, column: int | None = None) -> None:
        """Names the first line at which `wrong` is true, if there is one."""
        if np.any(wrong):
            line = self.rows.index[np.argmax(wrong)]
            value = "" if column is None else f"{self.header[column]} {self.rows[column][line].strip()[:40]!r} "
            raise InputError(f"{self.path}, line {line}: {value}{problem}")

    def _parse(self, column: int, cells: pd.Series, mark: str, doubtful: str) -> np.ndarray:
        if doubtful:
            self.refuse(
                cells.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}[{doubtful}][0-9]{{3}}"),
                "is ambiguous: its mark may be a decimal or a thousands separator. "
                "Save the file with commas between fields, decimal points and no thousands separators.",
                column,
            )
        is_number, not_finite = cells.str.fullmatch(_NUMBER[mark]), cells.str.fullmatch(_NOT_FINITE)
        if (wrong := ~(is_number | not_finite | cells.isin(_BLANKS))).any():
            mixed = wrong & cells.str.fullmatch(_NUMBER[","])
            self.refuse(mixed, "has a decimal comma, but other rows have decimal points. Use one of them.", column)
            self.refuse(wrong, "is not a number. Correct it, or leave it empty.", column)
        digits = cells.where(is_number).str.replace("[. ']" if mark == "," else "[, ']", "", regex=True)
        return np.where(not_finite, np.inf, digits.str.replace(",", ".").astype(float))


def _digits(cells: pd.Series) -> pd.Series:
    cells = cells.str.normalize("NFKC").str.strip().str.lower()
    return cells.str.replace("\N{MINUS SIGN}", "-").str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _decimal_marks(cells: pd.Series) -> set[str]:
    """The marks that some cell can be read with, and not with the other."""
    with_point, with_comma = (cells.str.fullmatch(_NUMBER[mark]).to_numpy() for mark in ".,")
    return {mark for mark, only in ((".", with_point & ~with_comma), (",", with_comma & ~with_point)) if only.any()}


def read_table(path: Path, formats: Sequence[Any], options: Options) -> tuple[Any, LogTable]:
    """The first of the formats for which a line `is_header`, and the table below that line."""
    lines = read_text(path).split("\n")
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in (each for each in ",;\t|" if 0 < line.count(each) < MOST_COLUMNS):
            table = LogTable(path, separator, lines[:start], _fields(line, separator))
            if kind := next((kind for kind in formats if kind.is_header(table, options)), None):
                # No trainer writes semicolons, so a spreadsheet has saved such a file since.
                is_appended = (kind.APPENDED or path.stem.lower() == "progress") and separator != ";"
                return kind, replace(table, rows=_rows(table, lines[start + 1 :], is_appended, options))
    first = next((line for line in lines[:_HEADER_WITHIN] if line.strip()), "")
    raise NotALog(
        f"{path} has no header row with a column of steps and one of returns; it begins with {first[:60]!r}. "
        "Name those columns with --column NAME=steps and --metric NAME."
    )


def _fields(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _rows(table: LogTable, lines: list[str], is_appended: bool, options: Options) -> pd.DataFrame:
    separator, first_line = table.separator, len(table.preamble) + 2
    width = max(index for index, name in enumerate(table.header) if name) + 1
    # A resumed monitor writes its comment again, and a table copied from a chat ends in a fence.
    lines = ["" if re.match(rf"#{{|```|#[^{separator}]*$", line) else line for line in lines] or [""]
    last = lines[-1].strip()
    cut_short = last.count(separator) < width - 1 or re.search(rf"[{separator}]([+-]|[+-]?[\d.]*\d(\.|e[+-]?))$", last)
    if last and (is_appended or (cut_short and '"' not in last)):
        options.note("Skipped a torn last line", table.path)
        lines.pop()
    check_limit(table.path, len(lines) * len(table.header), MOST_FIELDS, "fields")
    # The first line sets the width, with one field to spare for a separator at the end of each row.
    text = io.BytesIO("\n".join([separator * len(table.header), *lines]).encode())
    too_wide = f"more fields than the header's {len(table.header)}. Correct the line, or quote a decimal comma."
    try:
        rows = pd.read_csv(
            text, sep=separator, header=None, dtype=str, na_filter=False, skipinitialspace=True, skip_blank_lines=False
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if wide := re.search(r"line (\d+), saw", str(error)):
            raise InputError(f"{table.path}, line {int(wide[1]) + first_line - 2}: {too_wide}") from None
        raise InputError(f"{table.path} has a quotation mark that is never closed. Close or remove it.") from None
    rows.index += first_line - 1
    table = replace(table, rows=rows)
    table.refuse(rows.pop(len(table.header)).str.strip() != "", too_wide)
    leading = rows[0].str.strip().str.lower()
    unwanted = leading.isin(["", table.header[0].lower()]).to_numpy(copy=True)  # empty rows, and the header again
    cells = np.strings.lower(np.strings.strip(rows[unwanted].to_numpy().astype("T")))
    unwanted[unwanted] = (cells == "").all(axis=1) | (cells == [name.lower() for name in table.header]).all(axis=1)
    if len(rows) >= len(lines) - 1:  # no field holds a line break, so each row is a line
        short = np.array([line.count(separator) < width - 1 for line in lines[: len(rows)]], dtype=bool)
        table.refuse(short & ~unwanted, f"fewer fields than the header's {width}. Correct the line.")
    rows, leading = rows[~unwanted], leading[~unwanted]
    if len(rows) > 1 and leading.iloc[-1] in _TOTALS and leading.iloc[-1] != leading.iloc[-2]:
        options.note("Skipped a row of totals", table.path)
        return rows.iloc[:-1]
    return rows


def may_be_a_return(name: str) -> bool:
    return bool(_RETURN.search(plain(name))) and not _NOT_A_RETURN.search(plain(name))


def choose_return(
    path: Path, names: Iterable[str], metric: str | None, usual: Iterable[str], *, or_alike: bool = False
) -> str:
    """The name that --metric means, or the first usual one, or with `or_alike` the only one that may be a return."""
    spelled = {plain(name): name for name in names}
    if found := next((spelled[name] for name in map(plain, [metric] if metric else usual) if name in spelled), None):
        return found
    alike = list(filter(may_be_a_return, spelled.values())) if or_alike and not metric else []
    if len(alike) > 1:
        raise InputError(f"{path}: {listing(alike, most=6)} could each be the return. Name one with --metric.")
    if alike:
        return alike[0]
    nearest = get_close_matches(metric or "episode_reward", [name[:80] for name in spelled.values()], n=6, cutoff=0)
    advice = f"Name one with --metric; the nearest are: {', '.join(nearest) or 'none'}."
    raise NotALog(f"{path} has no {metric or 'return'!r}. {advice}")


class _PlainLoader(yaml.SafeLoader):
    """Reads the Python objects that RL Zoo dumps as the data that describes them. None is constructed."""


def _described(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return dict(*items) if name.endswith("OrderedDict") else items
    if isinstance(node, yaml.MappingNode):
        return {name.rpartition(":")[2]: loader.construct_mapping(node, deep=True)}
    return node.value or name.rpartition(":")[2]


_PlainLoader.add_multi_constructor("tag:yaml.org,2002:python/", _described)
_PlainLoader.add_constructor("tag:yaml.org,2002:binary", lambda _, node: node.value)


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON or YAML mapping, flattened. Nothing if the file is absent, since a log is whole without it."""
    if not path.is_file():
        return {}
    try:
        text = read_text(path, _MOST_SETTINGS_BYTES)
        data = json.loads(text) if path.suffix == ".json" else yaml.load(text, _PlainLoader)
        # Through JSON and piece by piece, because YAML's aliases can make a small file stand for a huge one.
        pieces = json.JSONEncoder(default=str, skipkeys=True).iterencode(data)
        return dict(leaves(json.loads("".join(islice(pieces, 1_000_000)))))
    except (ValueError, TypeError, AttributeError, RecursionError, yaml.YAMLError, NotALog):
        raise InputError(
            f"{path} is not a readable mapping of settings, so its run cannot be compared with others. "
            "Restore it, or remove it."
        ) from None


def leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def with_settings(run: LoggedRun, recorded: Mapping[str, Any]) -> LoggedRun:
    env = next((recorded[key] for key in ("env", "env_id", "env_name") if isinstance(recorded.get(key), str)), run.env)
    seed = seed_of(str(recorded.get("seed")))
    return replace(run, env=env, seed=run.seed if seed is None else seed, settings=that_matter(recorded))


def that_matter(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _INCIDENTAL.search(key) and " at 0x" not in str(value)}


def settings_in(folder: Path) -> dict[str, Any]:
    """Those that Sample Factory, Tune or RL Zoo recorded for the run whose logs are in the folder."""
    if folder.parent.name == ".summary":
        return read_settings(folder.parents[1] / "config.json") or read_settings(folder.parents[1] / "cfg.json")
    # RL Zoo's are in a folder named after the environment. Most of its arguments only steer logs.
    for place in sorted({file.parent for name in ("config", "args") for file in folder.glob(f"*/{name}.yml")}):
        if not any(place.glob("*.csv")):  # or else it is another run's folder
            kept = ("algo", "env", "seed", "env_kwargs", "hyperparams", "n_timesteps")
            arguments = read_settings(place / "args.yml").items()
            given = {key: value for key, value in arguments if key.split("/")[0] in kept and value not in (None, -1)}
            return read_settings(place / "config.yml") | {key.removeprefix("hyperparams/"): given[key] for key in given}
    return read_settings(folder / "params.json")


def seed_of(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None
