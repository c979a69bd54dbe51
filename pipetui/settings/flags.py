"""Flags made from declared fields, and the profile that they override."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

import click

from pipetui.base.errors import InputError
from pipetui.schedules.schedule import Schedule
from pipetui.settings.fields import Field
from pipetui.settings.model import FIELDS, SHAPE, Settings
from pipetui.settings.profiles import bundled_profiles
from pipetui.settings.values import NameOrFile, is_schedule_file, to_text

Command = TypeVar("Command", bound=Callable[..., Any])
Flags = Mapping[str, str | None]


def _complete(choices: Callable[[], Iterable[str]]) -> Callable[..., list[Any]]:
    def complete(_context: click.Context, _parameter: click.Parameter, start: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in choices() if name.startswith(start)]
        return names or [CompletionItem(start, type="file")]

    return complete


profile_argument = click.argument(
    "profile_name", metavar="[PROFILE]", required=False, shell_complete=_complete(bundled_profiles)
)


def field_flags(
    fields: Iterable[Field], taken: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """One flag per field. The command receives the typed text, or None, under the field's name.

    Help lists only those that are `taken`. The rest are there to be refused with a reason.
    """

    def decorate(command: Command) -> Command:
        for field in reversed(list(fields)):
            known = field.kind.names if isinstance(field.kind, NameOrFile) else []
            names = f" Names: {', '.join(known)}." if known else ""
            command = click.option(
                field.flag,
                field.name,
                metavar=field.kind.metavar,
                hidden=taken is not None and field.name not in taken,
                help=f"{field.help}{names}  [default: {field.blank or to_text(field.default)}]",
                shell_complete=_complete(known.copy) if known else None,
            )(command)
        return command

    return decorate


def settings_flags(taken: Collection[str] | None = None) -> Callable[[Command], Command]:
    return field_flags(FIELDS.values(), taken)


def given(flags: Flags, names: Iterable[str] = FIELDS) -> dict[str, str]:
    return {name: value for name in names if (value := flags.get(name)) is not None}


def check_overruled(asked: Settings, schedule: Schedule, flags: Flags, origin: str) -> list[str]:
    """Notes on a profile's P, M and v that the schedule overrules. Such a flag is refused."""
    if flags.get("group_size") and is_schedule_file(schedule.name):
        raise InputError(f"--group-size has no effect, as {origin} gives the order.")
    notes = []
    for name in SHAPE:
        wanted, found, field = getattr(asked, name), getattr(schedule, name), FIELDS[name]
        if wanted != found and flags.get(name) is not None:
            raise InputError(
                f"{field.flag} is {flags[name]}, but {origin} makes it {found}. Leave the flag out."
            )
        if wanted not in (found, field.default):
            notes.append(f"{name} is {found}, from {origin}, and not the profile's {wanted}.")
    return notes
