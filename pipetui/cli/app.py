"""`pipetui`, with no command: the app."""

import gc
import os

import click

from pipetui.base.errors import InputError, did_you_mean
from pipetui.cli.main import COMMANDS
from pipetui.frameworks.opening import open_profile
from pipetui.settings.flags import given, profile_argument, settings_flags
from pipetui.system.streams import is_interactive


@click.command("app")
@profile_argument
@settings_flags()
def command(profile_name: str | None, **flags: str | None) -> int:
    """Open the app, on a bundled profile, a .toml file, or a Megatron job's script or log.

    \b
    Examples:
      pipetui
      pipetui zero-bubble
      pipetui --schedule gpipe --processes 4
    """
    try:
        profile = open_profile(profile_name, flags)
    except InputError as error:
        hint = did_you_mean(profile_name or "", COMMANDS)
        if hint and not os.path.exists(profile_name or ""):
            raise InputError(f"There is no command or profile by that name.{hint}") from error
        raise
    settings = profile.settings.updated(given(flags))
    if not is_interactive():
        raise InputError(
            "The app needs a terminal. In a pipe, use pipetui run or pipetui simulate."
        )
    gc.disable()  # until launch has set its thresholds: importing makes no garbage
    from pipetui.tui.launch import launch

    return launch(profile, settings=settings)
