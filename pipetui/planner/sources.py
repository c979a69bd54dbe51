"""Finding the timeline that a user names as the source of costs."""

from dataclasses import replace
from pathlib import Path

from pipetui.errors import InputError
from pipetui.history.store import open_history
from pipetui.planner.workload import Workload, from_timeline
from pipetui.settings.model import Settings
from pipetui.traces.load import load_paths


def timeline_costs(name: str, settings: Settings) -> tuple[Settings, Workload]:
    """From a run in the history, by number, or from a recording or a trace.

    The settings come back with the timeline's P and M; a run brings all of its own.
    """
    if name.isascii() and name.isdigit() and len(name) < 20:
        with open_history() as history:
            state = history.run_state(int(name))
        if (timeline := state.typical_timeline) is None:
            raise InputError(f"Run {name} ended before its first step did, so it gives no costs.")
        settings = state.job.settings
    else:
        timeline = load_paths([Path(name).expanduser()]).steps[-1]
    shaped = replace(settings, processes=timeline.processes, microbatches=timeline.microbatches)
    return shaped, from_timeline(timeline)
