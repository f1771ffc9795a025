"""Ways in which an environment's scores would not mean what they say."""

from dataclasses import dataclass
from typing import Any

from sweeps.envs.copies import NORMALIZERS, shared_object_message
from sweeps.space.plan import Draft
from sweeps.space.problems import Problems


@dataclass(frozen=True)
class Caveats:
    corrections: tuple[str, ...] = ()  # what the first release got wrong here, each as the end of a sentence
    normalizers: tuple[str, ...] = ()  # wrappers that keep statistics
    refusal: str | None = None  # why a new sweep cannot use it, with the file and the key


def check_sharing(draft: Draft, facts: dict[str, Any], problems: Problems) -> None:
    copies = draft.settings.get(("train", "num_envs"))
    if facts["is_shared"] and (copies is None or copies.samples() != (1,)):
        problems.add((*draft.env.origin, "id"), shared_object_message(draft.value("env", "id")))


def caveats_of(draft: Draft, facts: dict[str, Any], problems: Problems) -> Caveats:
    old, new = facts["legacy_interface"], facts["interface"]
    corrections = {
        "evaluated on the levels that the constructor had drawn for training": facts["draws_when_built"],
        "read its images in another way": old["fields"] != new["fields"],
        "scaled its actions to an infinite bound": old["action"] != new["action"],
        "left out its registered arguments": facts["has_private_args"],
    }
    normalizers, refusal = tuple(facts["normalizers"]), None
    if normalizers:
        ours = " and ".join(f"train.{NORMALIZERS[name]}: true" for name in normalizers)
        refusal = problems.located(
            (*draft.env.origin, "wrappers" if draft.env.entry.get("wrappers") else "id"),
            f"{draft.env.family} is wrapped in {' and '.join(normalizers)}, whose running statistics evaluation and "
            f"saved policies would never get. Take that out and set {ours}, on the fused engine.",
        )
    return Caveats(tuple(text for text, applies in corrections.items() if applies), normalizers, refusal)
