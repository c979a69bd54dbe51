"""The ways in which ranks end early, in plain words."""

import os
import signal

from pipetui.traces.assembly import Activity


class StoppedError(Exception):
    """The user asked for the work to stop."""


def place(activity: Activity | None) -> str:
    """Where a rank was, as a phrase to follow a verb."""
    if activity is None:
        return "outside a step"
    if activity.action is None:
        return "after its last action"
    return f"in {activity.action}" if activity.inside else f"before {activity.action}"


def death(status: int | None) -> str:
    if status is None:
        return "ended"
    if not os.WIFSIGNALED(status):
        return f"exited with code {os.WEXITSTATUS(status)}"
    try:
        return f"was killed by {signal.Signals(os.WTERMSIG(status)).name}"
    except ValueError:
        return f"was killed by signal {os.WTERMSIG(status)}"
