"""What the supervisor, the launcher and the ranks say to each other.

These are pickled over socket pairs between pipetui's own processes, and never stored.
"""

from typing import Any, NamedTuple


class CheckDevice(NamedTuple):
    """To the launcher: answer with Done if that many ranks can have the device, or else Failed."""

    device: str
    processes: int


class Fork(NamedTuple):
    """To the launcher, followed by a command socket and an event pipe for each rank."""

    processes: int
    store_path: str
    device: str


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


class Unload(NamedTuple):
    key: int


class Done(NamedTuple):
    result: Any = None


class Failed(NamedTuple):
    cause: str
