"""Collects what is wrong with a space, each with its file, line and key, so that all of it is told at once."""

from typing import NoReturn

from analysis.errors import InputError

KeyPath = tuple[str | int, ...]
MOST_SHOWN = 30
LONGEST_MESSAGE = 600


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


class Problems:
    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[KeyPath, int] = {}
        self.overridden: list[KeyPath] = []
        self.warnings: list[str] = []
        self._errors: dict[str, int] = {}

    def add(self, path: KeyPath, message: str, line: int | None = None) -> None:
        line = line or self._line_of(path)
        self._errors.setdefault(self._sentence(path, message, line), line or 0)

    def warn(self, path: KeyPath, message: str) -> None:
        if (sentence := self.located(path, message)) not in self.warnings:
            self.warnings.append(sentence)

    def located(self, path: KeyPath, message: str) -> str:
        """The message with its file, line and key."""
        return self._sentence(path, message, self._line_of(path))

    def stop(self, path: KeyPath, message: str, line: int | None = None) -> NoReturn:
        """Give up, because nothing more can be checked."""
        self.add(path, message, line)
        raise self._error()

    def raise_if_any(self) -> None:
        if self._errors:
            raise self._error()

    def forget_entry(self, key: str, index: int) -> None:
        """An entry has left the top-level list `key`, so those after it have moved up."""

        def moved(path: KeyPath) -> KeyPath:
            is_later = path[0] == key and len(path) > 1 and isinstance(path[1], int) and path[1] > index
            return (key, int(path[1]) - 1, *path[2:]) if is_later else path

        self.lines = {moved(path): line for path, line in self.lines.items() if path[:2] != (key, index)}
        self.overridden = [moved(path) for path in self.overridden if path[:2] != (key, index)]

    def is_overridden(self, path: KeyPath) -> bool:
        return any(path[: len(override)] == override for override in self.overridden)

    def _line_of(self, path: KeyPath) -> int | None:
        if self.is_overridden(path):
            return None
        prefixes = (path[:length] for length in range(len(path), 0, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)

    def _sentence(self, path: KeyPath, message: str, line: int | None) -> str:
        place = f"{self.source}:{line}" if line else self.source
        if self.is_overridden(path):
            place = f"{self.source} (--set)"
        parts = [place, _shortened(dotted(path)), _shortened(message)]
        # A control character from the file must not reach the terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in ": ".join(filter(None, parts)))

    def _error(self) -> InputError:
        errors = sorted(self._errors, key=self._errors.__getitem__)
        if len(errors) == 1:
            return InputError(errors[0])
        rest = [f"... and {len(errors) - MOST_SHOWN} more."] if len(errors) > MOST_SHOWN else []
        return InputError("\n  ".join([f"{len(errors)} problems:", *errors[:MOST_SHOWN], *rest]))


def _shortened(text: str) -> str:
    text = " ".join(text.splitlines())
    half = LONGEST_MESSAGE // 2
    return text if len(text) <= LONGEST_MESSAGE else f"{text[:half]} ... {text[-half:]}"
