"""A table as LaTeX that fits one column of a paper."""

import string
from collections.abc import Sequence
from itertools import groupby

from pylatexenc.latexencode import unicode_to_latex

from analysis import text

MOST_ROWS = 45  # more do not fit on a page
LINE_CHARACTERS = 56  # in a column of 3.25 inches, in the tables' type
_NARROWEST = 10  # characters in a column of wrapped text
_CHARACTER_EMS = 0.52
_GAP = 2  # characters between two columns
_SMALL = r"\footnotesize\setlength{\tabcolsep}{4pt}"
# Without graphicx there is no \resizebox, and the table then stays as wide as it is.
_SHRINK = r"\providecommand{\resizebox}[3]{#3}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi"
# Letters stay as they are, since the macros for most alphabets need packages of their own.
_ESCAPES = {
    **{mark: unicode_to_latex(mark, replacement_latex_protection="braces-after-macro") for mark in string.punctuation},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # after a row's \\ they would start its options
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    text.ABSENT: "--",
    text.MINUS: "$-$",
    text.TIMES: r"$\times$",
}


def escaped(words: str) -> str:
    return text.one_line(words).replace("--", "-\0-").translate(str.maketrans({**_ESCAPES, "\0": "{}"}))


def booktabs(caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """A first column that repeats becomes a heading above each group of rows, which takes no width."""
    groups = [(name, list(group)) for name, group in groupby(rows, lambda row: row[0])]
    is_grouped = len(groups) < len(rows) and len(header) > 1
    first = int(is_grouped)
    layout = _layout([header[first:], *(row[first:] for row in rows)], right[first:])

    def line(cells: Sequence[str]) -> str:
        texts = [
            r"\raggedright " * (kind[0] == "p") + escaped(cell)
            for kind, cell in zip(layout, cells[first:], strict=True)
        ]
        return " & ".join(texts) + (r" \tabularnewline" if layout[-1][0] == "p" else r" \\")

    body = []
    for index, (name, group) in enumerate(groups):
        if is_grouped:
            body += [r"\addlinespace"] * bool(index)
            body.append(rf"\multicolumn{{{len(layout)}}}{{@{{}}l}}{{\emph{{{escaped(name)}}}}} \\")
        body += map(line, group)
    is_long = len(rows) > MOST_ROWS
    kind = "longtable" if is_long else "tabular"
    lines = [
        rf"\begin{{{kind}}}{{@{{}}{''.join(layout)}@{{}}}}",
        r"\toprule",
        line(header),
        r"\midrule" + r"\endhead" * is_long,
        *body,
        r"\bottomrule",
        rf"\end{{{kind}}}",
    ]
    comments = [f"% {escaped(caption)}", f"% Needs \\usepackage{{booktabs,{'longtable' if is_long else 'graphicx'}}}"]
    return "\n".join([*comments, *([f"{{{_SMALL}%", *lines, "}%"] if is_long else fitted(lines))]) + "\n"


def fitted(tabular: Sequence[str]) -> list[str]:
    """In small type, and shrunk if it is still wider than the line."""
    return [rf"{{{_SMALL}\sbox0{{%", *tabular[:-1], tabular[-1] + "}%", _SHRINK + "}%"]


def _layout(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[str]:
    """Numbers and single words keep their width. Other text wraps at one common limit, the largest that fits."""
    columns = list(zip(*rows, strict=True))
    full = [max(map(len, column)) for column in columns]
    words = [max((len(word) for cell in column for word in cell.split()), default=0) for column in columns]
    least = [whole if is_number else word + 1 for whole, word, is_number in zip(full, words, right, strict=True)]
    for limit in range(LINE_CHARACTERS, _NARROWEST - 1, -1):
        widths = [min(whole, max(limit, own)) for whole, own in zip(full, least, strict=True)]
        if sum(widths) + _GAP * (len(widths) - 1) <= LINE_CHARACTERS:
            break
    return [
        "r" if is_number else "l" if width == whole else f"p{{{width * _CHARACTER_EMS:.1f}em}}"
        for width, whole, is_number in zip(widths, full, right, strict=True)
    ]
