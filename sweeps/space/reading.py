"""YAML or JSON text to plain data, remembering the line of every key."""

import codecs
import json
import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sweeps.space import limits
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.scalars import is_finite, parse_word

_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_SPARE_KEY = re.compile(r"x-|\.")  # a top-level home for anchors
_TOO_DEEP = f"Nested more than {limits.NESTING} levels deep, or an alias contains itself."
_TOO_MANY = f"More than {limits.VALUES:,} values, with aliases expanded. Split the space, or use fewer aliases."


class NotFinite(str):
    """Stands in for a NaN or an infinity that has been reported, so that it is not reported again."""


def read_file(path: Path, problems: Problems) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        problems.stop((), f"Cannot be read: {error.strerror}.")
    if len(data) > limits.FILE_BYTES:
        problems.stop((), f"Larger than {limits.FILE_BYTES:,} bytes, the limit for a space file.")
    # Text copied from a web page or a PDF indents with no-break spaces.
    return read_text(_decode(data, problems).replace("\N{NO-BREAK SPACE}", " "), problems)


def read_mapping(mapping: Mapping[str, Any], problems: Problems) -> Any:
    """Python data goes through JSON, so that it meets the same rules and limits as a file."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value[: limits.VALUES + 1])
        if hasattr(value, "tolist"):
            return value.tolist()
        if type(value).__module__.startswith("ray.tune"):
            raise TypeError("it holds a Ray Tune search. Write ours instead, as in {'loguniform': [1e-4, 1e-2]}")
        raise TypeError(f"it holds a {type(value).__name__}. Name code as 'file.py:Name' or 'module:Name'")

    try:
        text = json.dumps(mapping, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        problems.stop((), f"A space must be plain data, but {error}.")
    return read_text(text, problems, with_lines=False)


def read_text(text: str, problems: Problems, at: KeyPath = (), with_lines: bool = True) -> Any:
    """The data in `text`, which sits at `at` in the space."""
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs
    reader = _Reader(problems, at, with_lines)
    try:
        node = reader.compose(text)
    except yaml.MarkedYAMLError as error:
        problems.stop(at, _syntax_message(error), reader.line(error.problem_mark))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1 if with_lines else None
        problems.stop(at, f"Holds the control character U+{error.character:04X}. Is this a text file?", line)
    except (ValueError, OverflowError):
        problems.stop(at, "Holds a backslash escape that is no character. Use single quotes.")
    return None if node is None else reader.convert(node, at)


def _decode(data: bytes, problems: Problems) -> str:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        problems.warn((), "Not UTF-8, so read as Windows-1252. Save it as UTF-8 if a name looks wrong.")
        return data.decode("cp1252", errors="replace")


def _syntax_message(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "unreadable"
    if "'\\t'" in problem:
        return "YAML does not allow a tab here. Use spaces."
    if problem == "but found another document":
        return "A second document starts here. Keep one space in a file."
    opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context and error.context_mark else ""
    return f"Not valid YAML or JSON: {problem}{opened}. Check the indentation, brackets and quotes."


class _Composer(yaml.BaseLoader):
    """Stops early on text that is too deep or too long, and on tags, which could name Python objects."""

    def __init__(self, text: str, reader: "_Reader") -> None:
        super().__init__(text)
        self._reader = reader
        self._depth = self._count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        tag = getattr(event, "tag", None)
        self._depth += 1
        self._count += 1
        self._reader.check_limits(self._depth, self._count // 2, event.start_mark)
        if tag is not None and tag not in _STANDARD_TAGS:
            self._reader.stop(f"The tag '{tag}' is not supported. Write a plain value.", event.start_mark)
        node: Any = super().compose_node(parent, index)
        if tag is not None and isinstance(node, yaml.ScalarNode):
            node.style = '"' if tag.endswith(":str") else None
        self._depth -= 1
        return node


class _Reader:
    def __init__(self, problems: Problems, at: KeyPath, with_lines: bool) -> None:
        self._problems = problems
        self._at = at
        self._with_lines = with_lines
        self._count = 0

    def compose(self, text: str) -> yaml.Node | None:
        return _Composer(text, self).get_single_node()

    def line(self, mark: Any) -> int | None:
        return mark.line + 1 if self._with_lines and mark else None

    def stop(self, message: str, mark: Any) -> None:
        self._problems.stop(self._at, message, self.line(mark))

    def check_limits(self, depth: int, count: int, mark: Any) -> None:
        if depth > limits.NESTING:
            self.stop(_TOO_DEEP, mark)
        if count > limits.VALUES:
            self.stop(_TOO_MANY, mark)

    def convert(self, node: yaml.Node, path: KeyPath) -> Any:
        self._count += 1
        self.check_limits(len(path), self._count, node.start_mark)
        if isinstance(node, yaml.MappingNode):
            entries = self._entries(node, path, depth=len(path))
            return {
                key: self._child(key_node, value_node, (*path, key))
                for key, (key_node, value_node) in entries.items()
                if path or not _SPARE_KEY.match(key)
            }
        if isinstance(node, yaml.SequenceNode):
            return [self._child(item, item, (*path, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        value = _text(node) if node.style else parse_word(_text(node), path)
        if is_finite(value):
            return value
        self._problems.add(path, f"{node.value} is not a finite number. NaN and infinity are refused.")
        return NotFinite(node.value)

    def _child(self, marker: yaml.Node, node: yaml.Node, path: KeyPath) -> Any:
        if line := self.line(marker.start_mark):
            self._problems.lines[path] = line
        return self.convert(node, path)

    def _entries(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own keys beat merged ones, and an earlier merge beats a later one."""
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key_node, value_node in node.value:
            line = self.line(key_node.start_mark)
            if not isinstance(key_node, yaml.ScalarNode):
                self._problems.add(path, "A key must be a word, not a list or a mapping.", line)
            elif (key := _text(key_node)) in own:
                first = self.line(own[key][0].start_mark)
                self._problems.add((*path, key), f"Repeated key{f', first on line {first}' if first else ''}.", line)
            elif key != "<<" or key_node.style:
                own[key] = (key_node, value_node)
            else:
                for source in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(source, yaml.MappingNode):
                        self._problems.add((*path, key), "Only mappings can be merged.", line)
                        continue
                    self._count += 1 + len(source.value)
                    self.check_limits(depth, self._count, key_node.start_mark)
                    for name, entry in self._entries(source, path, depth + 1).items():
                        merged.setdefault(name, entry)
        return merged | own


def _text(node: yaml.ScalarNode) -> str:
    # JSON writes a character beyond 16 bits as two escapes, and macOS writes an accent as two characters.
    joined = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", joined)
