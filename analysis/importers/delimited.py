"""CSV as people and spreadsheets save it: any common encoding, separator and decimal mark, with titles and gaps."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from analysis.importers.logs import OtherFormat, Warn

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_TOTALS = {"total", "totals", "grand total", "sum"}
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(rf"[+-]?((\d{{1,3}}([{group}\s']\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|[+-]?inf")
    for mark, group in (".,", ",.")
}


def read_text(path: Path) -> str:
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(data)  # leaves out a torn last character
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r\n?", "\n", text).rstrip("\0\x1a")


def column_name(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    preamble: list[str]
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def find(self, names: Iterable[str]) -> str | None:
        return next((name for name in map(column_name, names) if name in self.header), None)

    def texts(self, column: str) -> list[str]:
        if self.header.count(column) > 1:
            raise InputError(f"{self.path} has two columns named {column!r}. Rename or remove one.")
        index = self.header.index(column)
        return [row[index] for row in self.rows]

    def numbers(self, *columns: str | None, count: str | None) -> list[np.ndarray]:
        """The columns as floats, NaN where blank or absent. They are read together, to settle the decimal mark.

        `count` is the one that counts steps. There `4.000` is not taken for 4 on the evidence of other columns.
        """
        cells = {name: [cell.translate(_SPELLINGS).lower() for cell in self.texts(name)] for name in columns if name}
        marks = {name: _decimal_marks(values) for name, values in cells.items()}
        anywhere = set().union(*marks.values())
        if count and not marks[count]:
            decimal = "," if anywhere == {","} else "."
            for row, cell in enumerate(cells[count]):
                if decimal in cell and _EITHER_MARK.fullmatch(cell):
                    raise self._ambiguous(row, count, cell)
        return [
            self._parse(name, cells[name], marks[name] or anywhere) if name else np.full(len(self.rows), np.nan)
            for name in columns
        ]

    def fail(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def _ambiguous(self, row: int, column: str, cell: str) -> InputError:
        return self.fail(
            row,
            f"{column} {cell!r} is ambiguous: its mark may be a decimal or a thousands separator. "
            "Save the file with commas between fields, decimal points and no thousands separators.",
        )

    def _parse(self, column: str, cells: list[str], marks: set[str]) -> np.ndarray:
        mark = "," if marks == {","} else "."
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell in _BLANKS:
                continue
            if len(marks) != 1 and _EITHER_MARK.fullmatch(cell) and ("," in cell or self.separator == ";"):
                raise self._ambiguous(row, column, cell)
            if not _NUMBER[mark].fullmatch(cell):
                mixed = _NUMBER[","].fullmatch(cell)
                cause = "has a decimal comma, but other rows have decimal points" if mixed else "is not a number"
                raise self.fail(row, f"{column} {cell!r} {cause}. Correct it, or leave it empty.")
            values[row] = float(re.sub(r"[\s'.]" if mark == "," else r"[\s',]", "", cell).replace(",", "."))
        return values


def read_sheet(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str,
    warn: Warn,
    spell: Callable[[str], str] = column_name,
) -> Sheet:
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # RLlib writes whole histories into one field
    lines = text.split("\n", _HEADER_WITHIN)
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            header = [spell(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            if is_header(header):
                sheet = Sheet(path, separator, lines[:start], header, [], [])
                _read_rows(sheet, "\n".join(lines[start + 1 :]), warn)
                return sheet
    raise OtherFormat(f"{path} has no header row with {expected}.")


def _read_rows(sheet: Sheet, body: str, warn: Warn) -> None:
    reader = csv.reader(io.StringIO(body), delimiter=sheet.separator, skipinitialspace=True)
    records = [(len(sheet.preamble) + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    records = [(line, row) for line, row in records if any(row)]
    width = max(index for index, name in enumerate(sheet.header) if name) + 1
    header = list(map(column_name, sheet.header))
    unterminated = not body.endswith("\n")
    for line, row in records:
        where, last = f"{sheet.path}, line {line}", line == records[-1][0]
        if column_name(row[0]) == header[0] and list(map(column_name, row)) == header:
            continue
        if row[0].startswith("#{") or (row[0].startswith("#") and not any(row[1:])):  # a monitor's comment is JSON
            continue
        if last and row[0].lower() in _TOTALS and all(other[0] != row[0] for other in sheet.rows):
            warn(f"{where}: skipped a row of totals.")
        elif last and (len(row) < width or (unterminated and _cut_short(row[width - 1], sheet.rows, width))):
            warn(f"{where}: skipped a torn last line.")
        elif len(row) < width or any(row[len(sheet.header) :]):
            advice = "Correct the line."
            if len(row) > width and sheet.separator == ",":
                advice = "A decimal comma is ambiguous between commas: use decimal points, or quote the field."
            raise InputError(f"{where}: {len(row)} fields, but the header has {width}. {advice}")
        else:
            sheet.rows.append(row)
            sheet.lines.append(line)
            if last and unterminated:
                warn(f"{where}: the last line has no line end. It was read as complete.")


def _cut_short(cell: str, rows: list[list[str]], width: int) -> bool:
    """Whether a file's very last field is the start of a number, in a column that is never empty."""
    unfinished = re.fullmatch(r"[+-]?|[+-]?[\d.,]*([.,]|e[+-]?)", cell.lower())
    return bool(unfinished) and all(re.search(r"\d$", row[width - 1]) for row in rows)


def _decimal_marks(cells: list[str]) -> set[str]:
    """The marks that some cell can be read with, and not with the other."""
    marks = set()
    for cell in cells:
        readings = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(readings) == 1:
            marks.add(readings[0])
        elif readings and ("." in cell or "," in cell) and not _EITHER_MARK.fullmatch(cell):
            marks.add("." if "." in cell else ",")  # 0.125 or 1.250e3: no one groups digits so
    return marks
