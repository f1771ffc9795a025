"""Collects what is wrong with a space, each problem with its file, line and key, so that all are reported at once."""

from typing import NoReturn

from pydantic import ValidationError

from analysis.errors import InputError

KeyPath = tuple[str | int, ...]
MOST_SHOWN = 30
LONGEST_MESSAGE = 600


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


class Invalid(ValueError):
    """An error as a sentence. `loc` is pydantic's path to the key at fault, and is empty if there is no single one."""

    def __init__(self, message: str, loc: KeyPath = ()) -> None:
        super().__init__(message)
        self.loc = loc

    @classmethod
    def of(cls, error: BaseException) -> "Invalid":
        if isinstance(error, ValidationError):
            parts = [(dotted(each["loc"]), each["msg"].removeprefix("Value error, ")) for each in error.errors()]
            text, loc = "; ".join(": ".join(filter(None, part)) for part in parts), error.errors()[0]["loc"]
        else:
            text, loc = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}", ()
        return cls(text if text.endswith((".", "?")) else f"{text}.", loc)


class Problems:
    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[KeyPath, int] = {}  # where each key stands in the file
        self.overridden: list[KeyPath] = []  # the keys that --set changed
        self.warnings: list[str] = []
        self.notes: list[str] = []  # the warnings without their file and line, as the report shows them
        self.is_lenient = False  # whether a `doubt` is only a warning
        self._errors: dict[str, int] = {}  # each with its line

    def add(self, path: KeyPath, message: str, line: int | None = None) -> None:
        self._errors.setdefault(self.located(path, message, line), line or self._line_of(path) or 0)

    def warn(self, path: KeyPath, message: str) -> None:
        if (sentence := self.located(path, message)) not in self.warnings:
            self.warnings.append(sentence)
            self.notes.append(": ".join(filter(None, [dotted(path), message])))

    def doubt(self, path: KeyPath, message: str) -> None:
        """A problem, except in a sweep that an earlier release accepted, which must still be able to finish."""
        (self.warn if self.is_lenient and not self.touches(path) else self.add)(path, message)

    def stop(self, path: KeyPath, message: str, line: int | None = None) -> NoReturn:
        """Add a problem and raise, because nothing more can be checked."""
        self.add(path, message, line)
        raise self._error()

    def raise_if_any(self) -> None:
        if self._errors:
            raise self._error()

    def located(self, path: KeyPath, message: str, line: int | None = None) -> str:
        """The message with its file, line and key."""
        line = line or self._line_of(path)
        place = " (--set)" if self.is_overridden(path) else f":{line}" if line else ""
        parts = [self.source + place, _shortened(dotted(path)), _shortened(message)]
        # A control character from the file must not reach the terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in ": ".join(filter(None, parts)))

    def is_overridden(self, path: KeyPath) -> bool:
        return any(path[: len(override)] == override for override in self.overridden)

    def touches(self, path: KeyPath) -> bool:
        """Whether --set changed this key, one around it or one inside it."""
        return self.is_overridden(path) or any(override[: len(path)] == path for override in self.overridden)

    def forget_lines(self, path: KeyPath) -> None:
        """The value at `path` no longer comes from the file."""
        self.lines = {key: line for key, line in self.lines.items() if key[: len(path)] != path}

    def forget_entry(self, key: str, index: int) -> None:
        """An entry has left the top-level list `key`, so those after it have moved up."""

        def moved(path: KeyPath) -> KeyPath:
            is_later = path[0] == key and len(path) > 1 and isinstance(path[1], int) and path[1] > index
            return (key, int(path[1]) - 1, *path[2:]) if is_later else path

        self.lines = {moved(path): line for path, line in self.lines.items() if path[:2] != (key, index)}
        self.overridden = [moved(path) for path in self.overridden if path[:2] != (key, index)]

    def _line_of(self, path: KeyPath) -> int | None:
        """The line of the key, or else of the nearest block around it."""
        if self.is_overridden(path):
            return None
        prefixes = (path[:length] for length in range(len(path), 0, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)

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
