"""What a sweep will do, said before it starts, and how far it has come."""

from typing import NamedTuple

from pipetui.errors import InputError
from pipetui.settings.profiles import Profile
from pipetui.sweeps.duration import IMPORT_SECONDS, machine_slowness, rough_time, seconds_left
from pipetui.sweeps.grid import build_grid
from pipetui.sweeps.results import SweepState
from pipetui.sweeps.stored import find_unfinished
from pipetui.text import counted, listed


def outline(state: SweepState, slowness: float = 1.0, *, is_warm: bool = False) -> str:
    grid = state.grid
    added = sum(grid.configurations[index].is_added for index in grid.shown)
    plain = len(grid.configurations) - len(grid.shown)
    extras = [counted(added, "baseline")] if added else []
    extras += [counted(plain, "plain process", "plain processes")] if plain else []
    words = counted(len(grid.shown) - added, "configuration")
    if extras:
        words += f" (+{', '.join(extras)})"
    rounds = sorted({state.wanted(group) for group in grid.groups})
    words += f", {listed(rounds)} rounds"
    time = rough_time(seconds_left(state, slowness) + (0 if is_warm else IMPORT_SECONDS))
    done, total = state.progress
    return (
        f"{words}: {done / total:.0%} done, about {time} left."
        if done
        else f"{words}: about {time}."
    )


class SweepPreview(NamedTuple):
    """The sweep that would run and its outline, or no sweep and the reason."""

    state: SweepState | None
    words: str


def preview_sweep(profile: Profile) -> SweepPreview:
    """For the app, whose launcher is warm."""
    try:
        grid = build_grid(profile)
    except InputError as error:
        return SweepPreview(None, str(error))
    state = find_unfinished(grid) or SweepState(grid)
    return SweepPreview(state.summed_up(), outline(state, machine_slowness(), is_warm=True))


def omissions(state: SweepState) -> list[str]:
    """What is left out and why, and what else to know beforehand."""
    grid = state.grid
    lines = [f"Left out: {label}. {reason}" for label, reason in grid.left_out]
    warnings = (warning for each in grid.configurations for warning in each.job.warnings)
    return list(dict.fromkeys([*lines, *grid.notes, *warnings]))


def progress_text(state: SweepState, seconds: float) -> str:
    done, total = state.progress
    return f"round {done}/{total}" + (f", about {rough_time(seconds)} left" if done < total else "")
