"""YAML or JSON text to plain data and back. Reading records the line of every key, for error messages.

Unquoted words follow rules of our own, because YAML's would read `1e-4` as text, `010` as 8 and `no` as false.
"""

import json
import math
import os
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from sweeps.space.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_VALUES
from sweeps.space.problems import KeyPath, Problems

_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_IGNORED_KEY = re.compile(r"x-|\.")  # at the top level, where such a key can hold anchors
_TOO_DEEP = f"Nested more than {MAX_NESTING} levels deep, or an alias contains itself."
_TOO_MANY = f"More than {MAX_VALUES:,} values, with aliases expanded. Split the space, or use fewer aliases."

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(
    rf"(?P<digits>[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS}))(?:[eE](?P<power>[-+]?[0-9]{{1,4}})|(?P<unit>[kKM]))?"
)
_NOT_FINITE = re.compile(r"[-+]?\.?(?:nan|inf|infinity)", re.IGNORECASE)
_UNIT_POWERS = {"k": 3, "K": 3, "M": 6}
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None, "~": None}
_LONGEST_NUMBER = 64
_ENV_TEXT_KEYS = ("id", "name", "label", "obs_keys", "action_mask", "info_metrics", "wrappers")


def read_file(path: Path, problems: Problems) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        problems.stop((), f"Cannot be read: {error.strerror}.")
    if len(data) > MAX_FILE_BYTES:
        problems.stop((), f"Larger than {MAX_FILE_BYTES:,} bytes, the limit for a space file.")
    readings = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)  # it ranks λ below Î»
    if text is None:
        problems.stop((), "Cannot be decoded. Is this a text file? Save it as UTF-8.")
    # Text copied from a web page or a PDF indents with no-break spaces.
    return read_text(str(text).replace("\N{NO-BREAK SPACE}", " "), problems)


def read_mapping(mapping: Mapping[str, Any], problems: Problems) -> Any:
    """Python data goes through JSON, so that it meets the same rules and limits as a file."""
    try:
        text = json.dumps(mapping, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        problems.stop((), f"A space must be plain data, but {error}.")
    return read_text(text, problems, with_lines=False)


def read_text(text: str, problems: Problems, at: KeyPath = (), with_lines: bool = True) -> Any:
    """The data in `text`, which sits at the path `at` in the space."""
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs
    try:
        loader = _Loader(text, problems, at, with_lines)
        node = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        problems.stop(at, _syntax_message(error), loader.line_of(error.problem_mark))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1 if with_lines else None
        problems.stop(at, f"Holds the control character U+{error.character:04X}. Is this a text file?", line)
    except (ValueError, OverflowError):
        problems.stop(at, "Holds a backslash escape that is no character. Use single quotes.")
    return None if node is None else loader.convert(node, at)


def dump_document(document: Mapping[str, Any]) -> str:
    """YAML that `load_space` reads back as `document`."""
    return yaml.dump(
        dict(document), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
    )


class NotFinite(str):
    """Stands in for a NaN or an infinity that has been reported, so that it is not reported again."""


def parse_number(text: str) -> int | float | None:
    """`2e5`, `200_000` and `200k` are one whole number. None if the text is no number."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if match is None:
        return None
    power = int(match["power"] or _UNIT_POWERS.get(match["unit"], 0))
    number = Decimal(f"{match['digits']}e{power}")
    if "." not in text and power == 0:
        return int(number)
    is_whole = power > 0 and abs(number) < 2**53 and number == number.to_integral_value()
    return int(number) if is_whole else float(number)


def parse_word(text: str, path: KeyPath) -> Any:
    """The value of unquoted `text` at `path`."""
    if text in ("", "~", "null"):
        return None
    if _is_name(path):
        return text
    if text == "None":
        return None
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number = parse_number(text)
    return text if number is None else number


def is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


class _Loader(yaml.BaseLoader):
    """PyYAML parses the text into nodes, and `convert` makes data of them. `safe_load` would hide repeated keys."""

    def __init__(self, text: str, problems: Problems, at: KeyPath, with_lines: bool) -> None:
        super().__init__(text)
        self._problems, self._at, self._with_lines = problems, at, with_lines
        self._depth = self._nodes_parsed = self._values_converted = 0

    def line_of(self, mark: Any) -> int | None:
        return mark.line + 1 if self._with_lines and mark else None

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Stops early on text that is too deep or too long, and on tags, which could name Python objects."""
        event = self.peek_event()
        tag = getattr(event, "tag", None)
        self._depth += 1
        self._nodes_parsed += 1
        self._check_limits(self._depth, self._nodes_parsed // 2, event.start_mark)  # a key is a node too
        if tag is not None and tag not in _STANDARD_TAGS:
            message = f"The tag '{tag}' is not supported. Write a plain value."
            self._problems.stop(self._at, message, self.line_of(event.start_mark))
        node: Any = super().compose_node(parent, index)
        if tag is not None and isinstance(node, yaml.ScalarNode):
            node.style = '"' if tag.endswith(":str") else None
        self._depth -= 1
        return node

    def convert(self, node: yaml.Node, path: KeyPath, start: yaml.Node | None = None) -> Any:
        """`start` is the node on whose line the entry at `path` begins: its key, or a list's item itself."""
        if start and (line := self.line_of(start.start_mark)):
            self._problems.lines[path] = line
        self._values_converted += 1
        self._check_limits(len(path), self._values_converted, node.start_mark)
        if isinstance(node, yaml.MappingNode):
            return {
                key: self.convert(value_node, (*path, key), key_node)
                for key, (key_node, value_node) in self._entries(node, path, depth=len(path)).items()
                if path or not _IGNORED_KEY.match(key)
            }
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, index), item) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        value = _text(node) if node.style else parse_word(_text(node), path)
        if is_finite(value):
            return value
        self._problems.add(path, f"{node.value} is not a finite number. NaN and infinity are refused.")
        return NotFinite(node.value)

    def _entries(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own keys beat merged ones, and an earlier merge beats a later one."""
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key_node, value_node in node.value:
            line = self.line_of(key_node.start_mark)
            if not isinstance(key_node, yaml.ScalarNode):
                self._problems.add(path, "A key must be a word, not a list or a mapping.", line)
            elif (key := _text(key_node)) in own:
                first = self.line_of(own[key][0].start_mark)
                self._problems.add((*path, key), f"Repeated key{f', first on line {first}' if first else ''}.", line)
            elif key != "<<" or key_node.style:
                own[key] = (key_node, value_node)
            else:
                for source in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(source, yaml.MappingNode):
                        self._problems.add((*path, key), "Only mappings can be merged.", line)
                        continue
                    self._values_converted += 1 + len(source.value)
                    self._check_limits(depth, self._values_converted, key_node.start_mark)
                    for name, entry in self._entries(source, path, depth + 1).items():
                        merged.setdefault(name, entry)
        return merged | own

    def _check_limits(self, depth: int, values: int, mark: Any) -> None:
        if depth > MAX_NESTING or values > MAX_VALUES:
            self._problems.stop(self._at, _TOO_DEEP if depth > MAX_NESTING else _TOO_MANY, self.line_of(mark))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # To us, though not to YAML, an unquoted `200k` or `1e-4` is a number.
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if parse_word(data, ()) == data else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _is_name(path: KeyPath) -> bool:
    """Whether the value at `path` is a name, which stays text however it looks."""
    match [key for key in path if isinstance(key, str)]:
        case ["name" | "compare" | "files" | "envs" | "archs"] | ["search", "metric"] | ["archs", _]:
            return True
        case ["archs", _, "envs" | "label" | "init_from"] | ["archs", _, "core", *_]:
            return True
        case ["envs", key] | ["envs", key, "grid" | "id"]:
            return key in _ENV_TEXT_KEYS
    return False


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value[: MAX_VALUES + 1])
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__module__.startswith("ray.tune"):
        raise TypeError("it holds a Ray Tune search. Write ours instead, as in {'loguniform': [1e-4, 1e-2]}")
    raise TypeError(f"it holds a {type(value).__name__}. Pass a class, or bind that value to it with functools.partial")


def _syntax_message(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "unreadable"
    if "'\\t'" in problem:
        return "YAML does not allow a tab here. Use spaces."
    if problem == "but found another document":
        return "A second document starts here. Keep one space in a file."
    opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context and error.context_mark else ""
    return f"Not valid YAML or JSON: {problem}{opened}. Check the indentation, brackets and quotes."


def _text(node: yaml.ScalarNode) -> str:
    # JSON writes a character beyond 16 bits as two escapes, and macOS writes an accent as two characters.
    joined = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", joined)
