"""`python -m tests.manual.tables` writes the manual's tables of settings from the fields."""

import re
from pathlib import Path

from pipetui.settings.model import FIELDS
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.settings.profiles import bundled_profiles
from pipetui.settings.sweep_options import SWEEP_FIELDS
from pipetui.settings.values import Choice, to_text

PAGE = Path(__file__).parents[2] / "docs/reference/settings.md"
_PLACE = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.S)


def _codes(names):
    return ", ".join(f"`{name}`" for name in names)


def _row(field):
    meaning = field.help
    if isinstance(field.kind, Choice) and not all(each in meaning for each in field.kind.choices):
        meaning += f" It is one of {_codes(field.kind.choices)}."
    cells = f"`{field.key}`", field.blank or to_text(field.default), meaning
    return "| " + " | ".join(cell.replace("|", r"\|").replace("*", r"\*") for cell in cells) + " |"


def _table(section):
    everything = *FIELDS.values(), *SWEEP_FIELDS.values(), *PLAN_FIELDS.values()
    fields = [field for field in everything if field.section == section]
    twins = {name: own.help for name, own in FIELDS.items() if own.section != section}
    pins = [field for field in fields if twins.get(field.name) == field.help]
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    lines += [_row(field) for field in fields if field not in pins]
    if pins:
        lines += ["", f"These pin the setting of the same name: {_codes(f.key for f in pins)}."]
    return "\n".join(lines)


def _filled(place):
    name = place[1]
    content = f"{_codes(bundled_profiles())}." if name == "profiles" else _table(name)
    return f"<!-- {name} -->\n{content}\n<!-- end -->"


def generated():
    return _PLACE.sub(_filled, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(generated())
