"""Reading Megatron's string for what each stage holds, as in Et*3|(tt|)*29m|L."""

import re
from dataclasses import dataclass

from pipetui.base.errors import InputError, SettingError
from pipetui.base.text import counted, quoted
from pipetui.costs.stages import Split

_LONGEST = 20_000
_REPEATED_GROUP = re.compile(r"\(([^)]+)\)\*([0-9]+)")
_REPEATED_LETTER = re.compile(r"(.)\*([0-9]+)")
_UNITS = {"E": 1, "t": 2, "m": 1, "L": 1}


@dataclass(frozen=True)
class Layout:
    """The type of a setting that holds a layout."""

    metavar: str = "STRING"

    def parse(self, raw: object) -> str:
        stages_of(text := str(raw).strip())
        return text


def stages_of(layout: str) -> list[str]:
    """Each stage's letters. Its errors complete a sentence that begins with the setting's name."""
    # As in Megatron, commas mean nothing, and neither kind of repeat nests.
    text = layout.replace(",", "")
    for pattern in _REPEATED_GROUP, _REPEATED_LETTER:
        repeats = pattern.findall(text)
        if len(text) + sum(len(part) * float(count) for part, count in repeats) > _LONGEST:
            raise InputError(f"may stand for up to {_LONGEST:,} letters.")
        text = pattern.sub(lambda match: match[1] * int(float(match[2])), text)
    if stray := re.search(r"[^EtmL|]", text):
        raise InputError(
            f"cannot have {quoted(stray[0])} there. Write E for the embedding, t for a layer, m "
            "for an MTP layer, L for the loss and | between stages, and repeat as in t*3 or "
            "(tt|)*4."
        )
    if not re.fullmatch(r"Et*m*L", text.replace("|", "")):
        raise InputError("must have one E, then every t, then every m, and then one L.")
    stages = text.split("|")
    if "E" not in stages[0] or "L" not in stages[-1]:
        raise InputError("must have its E in the first stage and its L in the last.")
    if sum("m" in stage for stage in stages) > 1:
        raise InputError("must have every m in the same stage.")
    return stages


def virtual_stages_of(layout: str, processes: int) -> int:
    stages = len(stages_of(layout))
    if stages % processes:
        raise SettingError(
            "layout",
            f"layout has {counted(stages, 'stage')}, which {processes} ranks cannot share equally: "
            "set processes to a number that divides it.",
        )
    return stages // processes


def split_of_layout(layout: str, layers: int, mtp_layers: int) -> Split:
    """Raises SettingError unless it places exactly these layers."""
    stages = stages_of(layout)
    for letter, name, noun, count in (
        ("t", "layers", "layer", layers),
        ("m", "mtp_layers", "MTP layer", mtp_layers),
    ):
        if (placed := sum(stage.count(letter) for stage in stages)) != count:
            raise SettingError(
                "layout",
                f"layout places {counted(placed, noun)}, but the model has {count}. Change the "
                f"layout, or set {name} to {placed}.",
            )
    return tuple(sum(_UNITS[letter] for letter in stage) for stage in stages)
