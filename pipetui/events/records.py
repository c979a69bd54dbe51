"""What a rank says about its work. Times are seconds on the rank's own clock."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

FORMAT_VERSION: Final = 1

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Time = Annotated[float, Meta(gt=-1e15, lt=1e15)]


class _Tagged(Struct, tag_field="type"):
    """One line of a recording. The annotations are checked only when a line is decoded."""


class Degrees(Struct, frozen=True):
    """A job's degrees of parallelism, besides its pipeline's."""

    tensor: Count = 1
    context: Count = 1
    expert: Count = 1
    data: Count = 1


class Header(_Tagged, tag="header"):
    """A file's first record: which rank of which pipeline wrote the file.

    `order` is what this rank means to run in each step. `rank` counts within the pipeline, and
    `group` gives the job's own number for each such rank. `wrappers` and `layers` are by stage,
    where they are known. Pipelines with the same `replica` are tensor- or context-parallel peers.
    """

    version: Literal[1]
    rank: Count
    processes: Count
    stages: Count
    microbatches: Count
    schedule: str
    order: list[str]
    source: str = "measured"
    tokens_per_step: Count | None = None
    group: list[Count] | None = None
    host: str = ""
    wrappers: dict[str, list[str]] | None = None
    sums_losses: bool = False
    degrees: Degrees | None = None
    replica: Count | None = None
    layers: dict[str, Count] | None = None
    mtp_layers: Count = 0
    waits_for_sends: bool = False


class StepBegan(_Tagged, tag="step"):
    """The start of a step.

    `optimizer` and `loader` are the seconds that each has run since the step before.
    """

    step: Count
    time: Time
    warmup: bool = False
    forward_only: bool = False
    tokens: Count | None = None
    optimizer: float | None = None
    loader: float | None = None


class ActionBegan(_Tagged, tag="begin"):
    """An action has its input, and starts to compute."""

    action: str
    time: Time


class ActionEnded(_Tagged, tag="end"):
    """The end of an action. `held` is the activation bytes that the rank then holds."""

    action: str
    time: Time
    held: Count | None = None


class Waited(_Tagged, tag="wait"):
    """The rank was blocked on a send or a receive."""

    start: Time
    end: Time


class Optimized(_Tagged, tag="optimizer"):
    """The optimizer ran inside the step."""

    start: Time
    end: Time


class StepEnded(_Tagged, tag="done"):
    """The end of a step.

    A `loss` that is not finite is written as "nan", since JSON has no number for it. `buffers` is
    the bytes of the receive buffers, which activations do not include.
    """

    step: Count
    time: Time
    loss: float | Literal["nan"] | None = None
    buffers: Count | None = None


class Closed(_Tagged, tag="closed"):
    """The rank stopped recording. `error` is the exception that ended it, if one did."""

    error: str = ""


Record = Header | StepBegan | ActionBegan | ActionEnded | Waited | Optimized | StepEnded | Closed
