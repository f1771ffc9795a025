"""Results under the `label`s of their environments and architectures, as figures and pages show them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.cells import CellInfo
from analysis.results import ALL, Results
from analysis.tables.grids import name_without

_COLUMNS = {"arch": ("arch", "arch_a", "arch_b"), "env": ("env", "rests_on")}
Names = str | Sequence[str] | None  # None stands for all


class Labels:
    def __init__(self, results: Results) -> None:
        cells = results.cells.items()
        self._families = {
            "arch": {a: a for a in results.throughput.arch}
            | {a: i.arch_family for (a, _), i in cells if not i.is_ceiling},
            "env": {e: e for e in results.throughput.env} | {e: i.env_family for (_, e), i in cells},
        }
        self.of = {
            "arch": _distinct(
                {a: name_without(i.arch_label, i.arch_grid) if i.arch_label else a for (a, _), i in cells}
            ),
            "env": _distinct({e: name_without(i.env_label, i.env_grid) if i.env_label else e for (_, e), i in cells}),
        }

    def applied(self, results: Results) -> Results:
        archs, envs = self.of["arch"], self.of["env"]

        def relabelled(meta: dict[str, Any]) -> dict[str, Any]:
            pairs = meta.get("compare")
            return meta | {"compare": pairs and [[archs.get(name, name) for name in pair] for pair in pairs]}

        return replace(
            results,
            runs=results.runs.replace(self.of),
            throughput=results.throughput.replace(self.of),
            cells={(archs.get(a, a), envs.get(e, e)): self._info(a, e, info) for (a, e), info in results.cells.items()},
            meta={store: relabelled(meta) for store, meta in results.meta.items()},
        )

    def find(self, kind: str, wanted: Names) -> list[str] | None:
        """The labels of those asked for by name, by label, or by the name that a whole grid shares."""
        if wanted is None:
            return None
        labels, families, found = self.of[kind], self._families[kind], []
        for word in [wanted] if isinstance(wanted, str) else wanted or [""]:
            names = [name for name, family in families.items() if word in (name, family, labels.get(name))]
            if not names:
                raise ValueError(f"{kind}s: there is no {word!r}. Choose from {list(families)}.")
            found += [labels.get(name, name) for name in ([word] if word in names else names)]
        return list(dict.fromkeys(found))

    def removed(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table under the names again, which programs go by."""
        names = {kind: {label: name for name, label in labels.items()} for kind, labels in self.of.items()}
        return table.replace({each: names[kind] for kind in names for each in _COLUMNS[kind] if each in table})

    def _info(self, arch: str, env: str, info: CellInfo) -> CellInfo:
        unused = [kind for kind, name in (("arch", arch), ("env", env)) if name not in self.of[kind]]
        return info.model_copy(update={f"{kind}_label": None for kind in unused})


def rows_of(table: pd.DataFrame, kind: str, names: Sequence[str] | None) -> pd.DataFrame:
    """The rows about these architectures or environments alone."""
    if names is None:
        return table
    if not (columns := [each for each in _COLUMNS[kind] if each in table and each != "rests_on"]):
        raise ValueError(f"{kind}s: this table has no column `{kind}` to pick by.")
    return table[table[columns].isin(names).all(axis=1)]


def _distinct(shown: dict[str, str]) -> dict[str, str]:
    """A label that would merge two cells, as those of two folders can, is not used."""
    uses = Counter([ALL, *shown.values(), *(name for name in shown if shown[name] != name)])
    return {name: label for name, label in shown.items() if label != name and uses[label] == 1}
