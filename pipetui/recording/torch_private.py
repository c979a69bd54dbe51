"""torch's private names, so that a new torch breaks only this file."""

from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.pipelining import schedules as torch_schedules
from torch.distributed.pipelining import stage as torch_stage
from torch.utils._pytree import tree_leaves

from pipetui.recording.faults import UnsupportedError
from pipetui.schedules import catalog
from pipetui.schedules.actions import parse_slot
from pipetui.schedules.schedule import Schedule

TESTED_TORCH = "2.8 to 2.16"

# Where the hooks go: on a stage, on a schedule, and on torch's schedules module.
FORWARD_METHOD = "forward_one_chunk"
BACKWARD_METHOD = "backward_one_chunk"
WEIGHT_METHOD = "backward_weight_one_chunk"
# The third argument of a backward: False for an I.
IS_WHOLE = "full_backward"
STEP_METHOD = "_step_microbatches"
LOSS_METHOD = "_compute_loss"
WAIT_FUNCTION = "_wait_batch_p2p"
SCHEDULES_MODULE = torch_schedules
SCHEDULE_BASES = "PipelineScheduleSingle", "PipelineScheduleMulti"
# What torch.func calls to forbid saved tensor hooks. It raises if there are any.
HOOK_BAN = torch._C._autograd, "_saved_tensors_hooks_disable"


def need(owner: object, name: str) -> Any:
    """An attribute of one of torch's objects. Raises UnsupportedError if it is missing."""
    try:
        return getattr(owner, name)
    except AttributeError:
        raise UnsupportedError(
            f"torch {torch.__version__} has no {name}, which pipetui needs. "
            f"pipetui is tested with torch {TESTED_TORCH}."
        ) from None


def check_can_train() -> None:
    """Refuses a torch that the recorder works on, but the built-in model does not.

    The recorder must install beside a job's own torch, from 2.8 on. Training passes
    `return_outputs` and `save_forward_output`, which came with 2.10.
    """
    if torch.__version__ < "2.10":
        raise UnsupportedError(
            f"The built-in model needs torch 2.10 or later, and this is {torch.__version__}."
        )


def is_schedule(value: object) -> bool:
    classes = torch_schedules.PipelineScheduleSingle, torch_schedules.PipelineScheduleMulti
    return isinstance(value, classes)


def check_hook_points(schedule: object) -> None:
    """Raises if a hook has no place to go, so that this shows before someone's training starts."""
    for stage in stages_of(schedule):
        for name in (FORWARD_METHOD, BACKWARD_METHOD, WEIGHT_METHOD):
            need(stage, name)
    for name in (STEP_METHOD, LOSS_METHOD):
        need(schedule, name)
    computes_loss(schedule)


def microbatch_in(kwargs: dict[str, Any]) -> Any:
    """The microbatch that a call to one of a stage's three methods gives by keyword."""
    return kwargs.get("fwd_chunk_id", kwargs.get("bwd_chunk_id"))


def inputs_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Each microbatch's positional and keyword inputs, from a call to the step's method."""
    given = dict(zip(("arg_mbs", "kwarg_mbs"), args, strict=False)) | kwargs
    return given.get("arg_mbs") or (), given.get("kwarg_mbs") or ()


def version_of(tensor: torch.Tensor) -> int:
    """How often the tensor has been changed in place."""
    return tensor._version


def saved_tensors_hooks_in_force() -> tuple[Callable[..., Any], Callable[..., Any]] | None:
    """This thread's innermost pack and unpack hooks. torch runs no others."""
    top = need(torch._C._autograd, "_top_saved_tensors_default_hooks")
    hooks: tuple[Callable[..., Any], Callable[..., Any]] | None = top(True)
    return hooks


def tensors_in(value: object) -> list[torch.Tensor]:
    """The tensors at any depth of tuples, lists and dictionaries."""
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def views_parameter(tensor: torch.Tensor) -> bool:
    return isinstance(tensor if (base := tensor._base) is None else base, torch.nn.Parameter)


def tensors_inside(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The parts of a tensor with no storage of its own, such as a DTensor or a sparse one."""
    if flatten := getattr(tensor, "__tensor_flatten__", None):
        inner = (getattr(tensor, name) for name in flatten()[0])
        return [part for part in inner if isinstance(part, torch.Tensor)]
    if tensor.is_sparse:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return []


def stages_of(schedule: object) -> list[Any]:
    if isinstance(schedule, torch_schedules.PipelineScheduleSingle):
        return [need(schedule, "_stage")]
    return list(need(schedule, "_stages"))


def microbatches_of(schedule: object) -> int:
    return int(need(schedule, "_n_microbatches"))


def computes_loss(schedule: object) -> bool:
    return need(schedule, "_loss_fn") is not None


def runs_backwards(schedule: object) -> bool:
    """False inside `eval`, and with no loss."""
    return bool(need(schedule, "_has_backward"))


def name_of(schedule: object) -> str:
    """pipetui's name for the schedule's class, or the class's own."""
    built_in = catalog.lookup(type(schedule).__name__)
    return built_in.name if built_in else type(schedule).__name__.lstrip("_")


def planned_order(schedule: object) -> list[str]:
    """The compute actions that this rank will run in a step, where that is known."""
    stage = stages_of(schedule)[0]
    if isinstance(schedule, torch_schedules.PipelineScheduleSingle):
        # These classes do not run from a table, and 1F1B's table is wrong on the last rank.
        if (name := name_of(schedule)) not in catalog.SCHEDULE_TYPES:
            return []
        built = catalog.build(name, stage.num_stages, microbatches_of(schedule))
        return [str(slot) for slot in built.order[stage.stage_index]]
    table = getattr(schedule, "pipeline_order_with_comms", None) or need(schedule, "pipeline_order")
    return [word for word in map(str, table.get(stage.group_rank, ())) if parse_slot(word)]


def receive_buffer_bytes(stage: object) -> int:
    """The size of a stage's receive buffers. torch keeps one per microbatch and direction."""
    return sum(
        info.buffer.nbytes
        for table in (need(stage, "args_recv_info"), need(stage, "grad_recv_info"))
        for infos in table.values()
        for info in infos
        if getattr(info, "buffer", None) is not None
    )


def skip_warm_up(stage: Any) -> Any:
    """The stage without its first exchange with its neighbours, which gloo does not need.

    In that exchange, some supported versions of torch have a rank of a V send to itself, and fail.
    """
    stage._get_init_p2p_neighbors_ops = list
    return stage


def skip_output_check(stage: Any) -> None:
    """Lets the stage's outputs differ in shape. Some supported versions check even the logits."""
    stage._validate_fwd_outputs = lambda _: None


def make_schedule(schedule: Schedule, stages: list[Any], loss: Callable[..., Any]) -> Any:
    """torch's own class for one of its seven, and its runtime for any other order."""
    if name := catalog.torch_class_for(schedule):
        torch_class = need(torch_schedules, name)
        is_single = issubclass(torch_class, torch_schedules.PipelineScheduleSingle)
        return torch_class(stages[0] if is_single else stages, schedule.microbatches, loss_fn=loss)
    runtime = need(torch_schedules, "_PipelineScheduleRuntime")(
        stages, schedule.microbatches, loss_fn=loss
    )
    parse = need(torch_schedules, "_Action").from_str
    runtime.pipeline_order = {
        rank: [parse(word) for word in row] for rank, row in enumerate(schedule.strings())
    }
    need(runtime, "_prepare_schedule_with_comms")(runtime.pipeline_order)
    return runtime


def backward_halves() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """What a stage calls for I, and for W."""
    return need(torch_stage, "stage_backward_input"), need(torch_stage, "stage_backward_weight")
