"""The table for a paper: architectures by tasks, with the names as words and a caption that can stand alone."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby, product
from string import ascii_lowercase
from typing import Any, NamedTuple

import pandas as pd

from analysis import text
from analysis.cells import LARGER
from analysis.diagnosis import WORDS
from analysis.findings import Findings, answer
from analysis.reporting.latex import LINE_CHARACTERS, escaped, fitted

MOST_WITH_INTERVALS = (20, 6)  # architectures and tasks; a larger table has room for the means alone
MOST_IN_A_FLOAT = (40, 10)
_HEADING_CHARACTERS = 14
_PROPER = "LSTM GRU MLP RNN TrXL GTrXL LRU minGRU FFM S5 sLSTM mLSTM LMU DeltaNet CartPole"
_SPELLINGS = {word.lower(): word for word in _PROPER.split()} | {"mamba2": "Mamba-2", "tmaze": "T-maze"}
_WHOLE_NAMES = {"none": "No memory", "trxl_i": "TrXL-I"}


class PaperEntry(NamedTuple):
    mean: str = text.ABSENT
    interval: str = ""
    is_bold: bool = False
    marks: str = ""  # letters that the caption explains


class PaperRow(NamedTuple):
    name: str
    params: str
    entries: list[PaperEntry]


class PaperTable:
    """`str` gives its LaTeX, and a notebook shows it. Leaving some out changes neither the best nor a verdict."""

    def __init__(self, findings: Findings, archs: Sequence[str] | None = None, envs: Sequence[str] | None = None):
        results, self._findings = findings.results, findings
        self._envs = [env for env in envs or findings.envs if env in findings.envs]
        self._archs = [a for a in archs or results.archs if any((a, env) in results.samples for env in self._envs)]
        self._cells = [cell for cell in product(self._archs, self._envs) if cell in results.samples]
        if not self._cells:
            raise ValueError("No test run of these has a score, so there is no table.")
        infos = [(*cell, results.cells[cell]) for cell in self._cells]
        labels = {a: i.arch_label or (i.larger_than and _as_words(i.arch_family) + LARGER) for a, _, i in infos}
        names = _names({arch: (labels[arch], i.arch_family, i.arch_grid) for arch, _, i in infos})
        tasks = _names({env: (i.env_label, i.env_family, i.env_grid) for _, env, i in infos})
        self._envs = [env for env in self._envs if env in tasks]
        self._places, self._notes = self._decimals(), dict[str, str]()
        self._n = Counter(map(self._units, self._cells)).most_common(1)[0][0]
        self._has_intervals = len(self._archs) <= MOST_WITH_INTERVALS[0] and len(self._envs) <= MOST_WITH_INTERVALS[1]
        self.tasks = [tasks[env] for env in self._envs]
        self.rows = [
            PaperRow(_joined(names[arch]), self._params(arch), [self._entry(arch, env) for env in self._envs])
            for arch in self._archs
        ]
        self.baselines = self._baselines()
        self.caption = self._caption()

    def _decimals(self) -> int:
        """Enough for a hundredth of each task's range, and for its largest mean not to be shown as 0."""
        needed = []
        for env in self._envs:
            places = max(self._findings.places(env) - 1, 0)
            largest = max(abs(self._findings.cells[cell].mean) for cell in self._cells if cell[1] == env)
            is_rounding_error = largest < 10.0 ** -(places + 6)
            needed.append(places if is_rounding_error else max(places, -math.floor(math.log10(largest))))
        return max(needed)

    def _units(self, cell: tuple[str, str]) -> str:
        results = self._findings.results
        unit = "independent search" if results.unit(*cell) == "search" else "seed"
        return f"n = {text.counted(len(results.samples[cell]), unit)}"

    def _params(self, arch: str) -> str:
        counts = [self._findings.cells[cell].params for cell in self._cells if cell[0] == arch]
        known = sorted(float(f"{count:.2g}") for count in counts if pd.notna(count))
        return text.ABSENT.join(dict.fromkeys(map(text.compact, known[:1] + known[-1:]))) or text.ABSENT

    def _best(self, env: str) -> str:
        samples = self._findings.results.samples
        return max((arch for arch, where in samples if where == env), key=lambda arch: samples[arch, env].mean())

    def _entry(self, arch: str, env: str) -> PaperEntry:
        findings, best = self._findings, self._best(env)
        if (arch, env) not in self._cells:
            return PaperEntry()
        cell = findings.cells[arch, env]
        notes = [WORDS[symptom] for symptom in findings.symptoms[arch, env]]
        notes += ["counts diverged runs as failures"] * bool(cell.diverged)
        notes += [f"has {units}"] if (units := self._units((arch, env))) != self._n else []
        marks = sorted(self._notes.setdefault(note, _letter(len(self._notes))) for note in notes)
        interval = (
            text.interval(cell.low, cell.high, self._places) if self._has_intervals and pd.notna(cell.low) else ""
        )
        is_bold = arch == best or not findings.beats(best, arch, env)
        return PaperEntry(text.number(cell.mean, self._places), interval, is_bold, ",".join(marks))

    def _baselines(self) -> list[PaperRow]:
        owns = [self._findings.baselines[env] for env in self._envs]
        levels = {
            "Random policy": [own.random.mean if own.random else None for own in owns],
            "Full state": [None if own.ceiling is None else own.ceiling.mean() for own in owns],
        }
        return [
            PaperRow(name, "", [PaperEntry(text.number(score, self._places)) for score in scores])
            for name, scores in levels.items()
            if any(score is not None for score in scores)
        ]

    def _caption(self) -> str:
        findings, results = self._findings, self._findings.results
        runs = results.seeds[pd.MultiIndex.from_frame(results.seeds[["arch", "env"]]).isin(self._cells)]
        steps = sorted(float(f"{each:.3g}") for each in runs.steps[(runs.status == "done") & (runs.steps > 0)])
        budget = " to ".join(dict.fromkeys(map(text.compact, steps[:1] + steps[-1:])))
        has_intervals = any(entry.interval for row in self.rows for entry in row.entries)
        bests = {env: self._best(env) for env in self._envs}
        rivals = [(bests[env], arch, env) for arch, env in self._cells if arch != bests[env]]
        unlisted = [pair for pair in rivals if pair not in findings.verdicts]
        too_few = {env for best, arch, env in rivals if findings.too_few(best, arch, env)}
        named = [_joined(task) for env, task in zip(self._envs, self.tasks, strict=True) if env in too_few]
        few = "every task" if len(named) == len(self.tasks) > 1 else text.listing(named, separator="; ")
        sentences = [
            f"Mean test return{f' after {budget} steps' * bool(budget)}, over {self._n}"
            f"{', with its 95% interval' * has_intervals}.",
            "Imported runs are scored by the end of their logs." * bool((runs.source == "imported").any()),
            "A searched row is the configuration that one search chose." * bool(results.searched_once & {*self._cells}),
            "A screen chose each core's size on each task." * any(results.cells[cell].shape for cell in self._cells),
            f"Bold: the best on a task, and those that cannot be told from it by Welch's and a permutation test at "
            f"{100 * findings.alpha:.2g}%, with Holm's correction"
            f"{' for the pairs that were planned' * bool(unlisted)}." * bool(rivals),
            f"On {few}, the runs are too few to detect any gap, so bold does not mean good." * bool(few),
            "The best on a task may be left out here." * (not {*bests.values()} <= {*self._archs}),
            *(f"({letter}) {note[0].upper()}{note[1:]}." for note, letter in self._notes.items()),
            *answer.warnings(findings),
        ]
        return " ".join(filter(None, sentences))

    def __str__(self) -> str:
        most_rows, most_tasks = MOST_IN_A_FLOAT
        parts = list(product(range(0, len(self.rows), most_rows), range(0, len(self.tasks), most_tasks)))
        name = text.slug("-".join(self._findings.results.meta))
        lines = [r"% Needs \usepackage{booktabs,graphicx}"]
        for index, (row, task) in enumerate(parts):
            tasks = slice(task, task + most_tasks)
            groups = [
                [each._replace(entries=each.entries[tasks]) for each in rows]
                for rows in (self.rows[row : row + most_rows], self.baselines)
                if rows
            ]
            caption = self.caption + f" Part {index + 1} of {len(parts)}." * (len(parts) > 1)
            lines += _float(caption, f"tab:{name}" + f"-{index + 1}" * bool(index), self.tasks[tasks], groups)
        return "\n".join(lines) + "\n"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def cell(entry: PaperEntry) -> str:
            mean = f"<b>{entry.mean}</b>" if entry.is_bold else entry.mean
            return f"<td><sup>{entry.marks}</sup> {mean}<br><small>{entry.interval}</small></td>"

        head = "".join(f"<th>{escape(name)}</th>" for name in ["Architecture", "Params", *map(_joined, self.tasks)])
        body = "".join(
            f"<tr><td>{escape(row.name)}</td><td>{row.params}</td>{''.join(map(cell, row.entries))}</tr>"
            for row in [*self.rows, *self.baselines]
        )
        return f"<p>{escape(self.caption)}</p><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _float(
    caption: str, label: str, tasks: Sequence[tuple[str, str]], groups: Sequence[Sequence[PaperRow]]
) -> list[str]:
    """One that is too wide for a paper's column spans the page."""
    rows = [row for group in groups for row in group]
    lines = [rf"\begin{{tabular}}{{@{{}}l{'r' * (1 + len(tasks))}@{{}}}}", r"\toprule", *_headings(tasks)]
    for group in groups:
        lines.append(r"\midrule")
        for row in group:
            lines.append(_line([escaped(row.name), escaped(row.params), *map(_mean, row.entries)]))
            if any(entry.interval for entry in row.entries):
                intervals = [
                    rf"{{\tiny {each.interval.replace(text.MINUS, '$-$')}}}" if each.interval else ""
                    for each in row.entries
                ]
                lines[-1] += "[-2pt]"
                lines.append(_line(["", "", *intervals]) + "[1pt]")
    columns = zip(tasks, *(row.entries for row in rows), strict=True)
    widths = [
        max(*map(len, _wrapped(grid or task)), *(max(len(each.mean) + 1, 0.7 * len(each.interval)) for each in entries))
        for (task, grid), *entries in columns
    ]
    width = max(len(row.name) for row in rows) + len("Params") + sum(widths) + 2 * (len(tasks) + 1)
    kind = "table*" if width > 1.1 * LINE_CHARACTERS else "table"
    tabular = fitted([*lines, r"\bottomrule", r"\end{tabular}"])
    return [
        rf"\begin{{{kind}}}",
        r"\centering",
        rf"\caption{{{escaped(caption)}}}\label{{{label}}}",
        r"\smallskip",
        *tabular,
        rf"\end{{{kind}}}",
    ]


def _headings(tasks: Sequence[tuple[str, str]]) -> list[str]:
    """A task with a grid spans its values."""
    upper, rules, column = ["", ""], "", 3
    for (task, has_grid), same in groupby(tasks, lambda each: (each[0], bool(each[1]))):
        count = len(list(same))
        upper += [rf"\multicolumn{{{count}}}{{c}}{{{_stacked(task, count)}}}"] if has_grid else [""] * count
        rules += rf"\cmidrule(l){{{column}-{column + count - 1}}}" * has_grid
        column += count
    lower = _line(["Architecture", "Params", *(_stacked(grid or task) for task, grid in tasks)])
    return [_line(upper), rules, lower] if rules else [lower]


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _mean(entry: PaperEntry) -> str:
    """The marks come first, so that the decimals stay in line."""
    mean = rf"\textbf{{\boldmath {escaped(entry.mean)}}}" if entry.is_bold else escaped(entry.mean)
    marks = rf"\textsuperscript{{{entry.marks}}}\," if entry.marks else ""
    return marks + (mean if text.MINUS in entry.mean else mean.replace(r"\boldmath ", ""))


def _wrapped(heading: str, columns: int = 1) -> list[str]:
    lines = [""]
    for piece in re.findall(r"[^\s-]*[\s-]?", heading):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > columns * _HEADING_CHARACTERS:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines if line]


def _stacked(heading: str, columns: int = 1) -> str:
    lines = list(map(escaped, _wrapped(heading, columns)))
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}" if len(lines) > 1 else "".join(lines)


def _letter(index: int) -> str:
    return ascii_lowercase[index % 26] * (1 + index // 26)


def _joined(name: tuple[str, str]) -> str:
    return ", ".join(filter(None, name))


def _names(facts: Mapping[str, tuple[str | None, str, Mapping[str, Any]]]) -> dict[str, tuple[str, str]]:
    """The label or family, and the grid, as words. Two that would read alike keep their names."""
    found = {
        name: (label or _as_words(family), ", ".join(map(_setting_as_words, grid, grid.values())))
        for name, (label, family, grid) in facts.items()
    }
    uses = Counter(found.values())
    return {name: words if uses[words] == 1 else (name, "") for name, words in found.items()}


def _as_words(name: str) -> str:
    """`gru_small` reads `GRU small`. A name with capitals or punctuation is somebody's own spelling."""
    if name in _WHOLE_NAMES or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        return _WHOLE_NAMES.get(name, name)
    first, *rest = name.split("_")
    return " ".join([_SPELLINGS.get(first, first.capitalize()), *(_SPELLINGS.get(word, word) for word in rest)])


def _setting_as_words(key: str, value: Any) -> str:
    """As in `2 heads`, `memory length 64` and `without gating`."""
    words = re.sub(r"^(env|train|model)\.", "", key).replace("test_args.", "tested at ").replace("_", " ")
    if isinstance(value, bool) or value is None:
        return f"{'with' if value else 'without'} {words}"
    if key == "core":
        return _as_words(str(value))
    if isinstance(value, int) and (noun := re.fullmatch(r"num (.+)s|(layer|step|bit)s", words)):
        return f"{text.compact(value) if value % 1000 == 0 else value} {noun[1] or noun[2]}{'s' * (value != 1)}"
    return f"{words} {_SPELLINGS.get(str(value), text.setting(value))}"
