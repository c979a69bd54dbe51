"""What the supervisor, the launcher and the ranks say to each other.

These are pickled over socket pairs between pipetui's own processes, and never stored.
"""

from typing import Any, NamedTuple


class CheckDevice(NamedTuple):
    """To the launcher: answer with Done if that many ranks can have the device, or else Failed."""

    device: str
    processes: int


class Fork(NamedTuple):
    """To the launcher, followed by a command socket and an event pipe for each rank.

    Ranks that are crowded keep to as many cores as there are ranks.
    """

    processes: int
    store_path: str
    device: str
    is_crowded: bool = False


class Kill(NamedTuple):
    """To the launcher: end every rank, and answer with Done once they are gone."""


class RankChanged(NamedTuple):
    """From the launcher: a rank ended, was stopped or went on. `status` is waitpid's."""

    rank: int
    status: int


class Load(NamedTuple):
    key: int
    job: Any


class Train(NamedTuple):
    """Answered with one Done for each step."""

    key: int
    steps: int
    warmup: int


class Verify(NamedTuple):
    key: int


class Trial(NamedTuple):
    """Some units of the model that these settings describe, with a whole or a split backward."""

    settings: Any
    units: tuple[int, ...]
    is_split: bool = False


class Time(NamedTuple):
    """Answered with the seconds of each trial's actions."""

    trials: tuple[Trial, ...]


class Unload(NamedTuple):
    key: int


class Done(NamedTuple):
    result: Any = None


class Failed(NamedTuple):
    cause: str
