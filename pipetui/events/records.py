"""What a rank says about its work. Times are seconds on the rank's own clock."""

from typing import NamedTuple

FORMAT_VERSION = 1


class Header(NamedTuple):
    """Comes first. `order` is what this rank means to run in each step.

    `rank` counts within the pipeline, and `group` gives the job's own number for each such rank.
    `wrappers` are those of each of its stages, where the recorder looked.
    """

    version: int
    rank: int
    processes: int
    stages: int
    microbatches: int
    schedule: str
    order: list[str]
    source: str = "measured"
    tokens_per_step: int | None = None
    group: list[int] | None = None
    host: str = ""
    wrappers: dict[str, list[str]] | None = None
    sums_losses: bool = False


class StepBegan(NamedTuple):
    """`optimizer` and `loader` are the seconds that each has run since the step before."""

    step: int
    time: float
    warmup: bool = False
    forward_only: bool = False
    tokens: int | None = None
    optimizer: float | None = None
    loader: float | None = None


class ActionBegan(NamedTuple):
    action: str
    time: float


class ActionEnded(NamedTuple):
    """`held` is the activation bytes that autograd holds on this rank afterwards."""

    action: str
    time: float
    held: int | None = None


class Waited(NamedTuple):
    """The rank was blocked on a send or a receive."""

    start: float
    end: float


class Optimized(NamedTuple):
    start: float
    end: float


class StepEnded(NamedTuple):
    """`buffers` is the size of torch's receive buffers, which activations do not include."""

    step: int
    time: float
    loss: float | None = None
    buffers: int | None = None


class Closed(NamedTuple):
    """The rank stopped recording. `error` is the exception that ended it, if one did."""

    error: str = ""


Record = Header | StepBegan | ActionBegan | ActionEnded | Waited | Optimized | StepEnded | Closed
