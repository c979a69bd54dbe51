"""Recording Megatron-Core's pipeline schedules. Every name of Megatron's that is used is here."""

import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from inspect import signature
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from pipetui.events.records import FORMAT_VERSION, ActionBegan, ActionEnded, Degrees, Header
from pipetui.recording.faults import UnsupportedError
from pipetui.recording.hooks import Method, names_of, wrapped
from pipetui.recording.recorder import Recorder
from pipetui.recording.whole_job import WholeJob
from pipetui.schedules.actions import BACKWARD, FORWARD
from pipetui.schedules.catalog import SCHEDULE_TYPES
from pipetui.schedules.registry import Shape

KNOWN_MEGATRON = "0.13 to 0.21"

# Megatron's schedules, with pipetui's names for them.
_SCHEDULES = {
    "forward_backward_pipelining_without_interleaving": "1f1b",
    "forward_backward_pipelining_with_interleaving": "interleaved",
}
# The functions that run one action, each with the argument that tells which action it is.
_ACTIONS = {"forward_step": "model", "backward_step": "output_tensor"}


def watch(schedules: ModuleType, job: WholeJob) -> None:
    """Records each call of either schedule as a step."""
    with _known_megatron():
        places = {
            name: list(signature(getattr(schedules, name)).parameters).index(argument)
            for name, argument in _ACTIONS.items()
        }
        functions = {name: getattr(schedules, name) for name in _SCHEDULES}
    headers: dict[tuple[object, ...], Header] = {}

    def watched(schedule: str, run_step: Method) -> Method:
        @wraps(run_step)
        def hook(*args: Any, **kwargs: Any) -> Any:
            run: Method = partial(run_step, *args, **kwargs)
            with job.guarded(), _known_megatron():
                if job.is_recording:
                    run = recorded(_Call(schedules, schedule, kwargs), run)
            return run()

        return hook

    def recorded(call: "_Call", run: Method) -> Method:
        if call.key not in headers:
            headers[call.key] = call.header()
        device = torch.device(torch.cuda.current_device())
        if recorder := job.recorder_for(headers[call.key], device, trains=call.trains):
            hooks, is_eval = _StepHooks(call, places, recorder), not call.trains
            return partial(recorder.record_step, run, hooks, call.tokens, forward_only=is_eval)
        return run

    for name, function in functions.items():
        setattr(schedules, name, watched(_SCHEDULES[name], function))


@contextmanager
def _known_megatron() -> Iterator[None]:
    """A block that looks into Megatron, where anything missing means another version or kind."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        version = getattr(sys.modules.get("megatron.core.package_info"), "__version__", "")
        raise UnsupportedError(
            f"pipetui does not know this pipeline of Megatron-Core {version}".rstrip()
            + f" ({error}). It knows 1F1B and its interleaved form in {KNOWN_MEGATRON}."
        ) from None


class _Call:
    """What the arguments of one call of a schedule say about the job."""

    def __init__(self, schedules: Any, schedule: str, arguments: Mapping[str, Any]) -> None:
        self.schedules, self._schedule, self._arguments = schedules, schedule, arguments
        model = arguments["model"]
        self.chunks: list[Any] = model if isinstance(model, list) else [model]
        self.config = schedules.get_model_config(self.chunks[0])
        self.microbatches: int = arguments["num_microbatches"]
        self.trains = not arguments.get("forward_only")
        self.has_loss = not arguments.get("collect_non_loss_data")
        has_groups = SCHEDULE_TYPES[schedule].has_groups
        self._group_size = self.config.microbatch_group_size_per_vp_stage if has_groups else None
        # Calls with the same key have the same header.
        self.key = schedule, id(self.chunks[0]), self.microbatches, self._group_size
        if has_groups and getattr(self.config, "overlap_moe_expert_parallel_comm", False):
            raise UnsupportedError(
                "pipetui cannot record Megatron under --overlap-moe-expert-parallel-comm, which "
                "runs a forward and a backward as one."
            )

    def tokens(self) -> int | None:
        if self.config.variable_seq_lengths:
            return None
        sizes = self._arguments["seq_length"], self._arguments["micro_batch_size"]
        return int(sizes[0] * sizes[1] * self.microbatches) if all(sizes) else None

    def header(self) -> Header:
        state = self.schedules.parallel_state
        # A job may bring its own process groups, in place of the global ones.
        if communicator := self._arguments.get("p2p_communicator"):
            pipeline = communicator.pp_group
            replicas = getattr(self._arguments.get("pg_collection"), "dp", None)
        else:
            pipeline = state.get_pipeline_model_parallel_group()
            replicas = state.get_data_parallel_group()
        rank, processes, config = pipeline.rank(), pipeline.size(), self.config
        shape = Shape(processes, self.microbatches, len(self.chunks), self._group_size)
        stages = range(rank, processes * len(self.chunks), processes)
        tensor, context = config.tensor_model_parallel_size, config.context_parallel_size
        data = (
            replicas.size() if replicas else dist.get_world_size() // (processes * tensor * context)
        )
        layers = self._layers()
        return Header(
            version=FORMAT_VERSION,
            rank=rank,
            processes=processes,
            stages=processes * len(self.chunks),
            microbatches=self.microbatches,
            schedule=self._schedule,
            order=list(map(str, SCHEDULE_TYPES[self._schedule].generate(rank, shape))),
            group=dist.get_process_group_ranks(pipeline),
            host=socket.gethostname(),
            degrees=Degrees(tensor, context, config.expert_model_parallel_size, data),
            replica=replicas.rank() if replicas else None,
            layers=dict(zip(map(str, stages), layers, strict=True)) if layers else None,
            mtp_layers=getattr(config, "mtp_num_layers", None) or 0,
            waits_for_sends=True,
        )

    def _layers(self) -> Sequence[int]:
        """Each chunk's layers: those in its decoder, or else those that its config gives it."""
        with suppress(RuntimeError, AttributeError):
            find = self.schedules.get_attr_wrapped_model
            return [len(find(chunk, "decoder").layers) for chunk in self.chunks]
        with suppress(AssertionError, AttributeError, KeyError):
            block = sys.modules["megatron.core.transformer.transformer_block"]
            places = range(len(self.chunks)) if self._group_size else [None]
            return [block.get_num_layers_to_build(self.config, place) for place in places]
        return []


class _StepHooks:
    """Hooks on the two functions that run an action, for one step.

    A forward is told by its chunk, and a backward by the forward whose output it is given.
    """

    def __init__(self, call: _Call, places: Mapping[str, int], recorder: Recorder) -> None:
        self._call, self._places, self._recorder = call, places, recorder
        header = recorder.header
        stages = range(header.rank, header.stages, header.processes)
        # By a chunk's id, the names of the forwards that it has yet to run, with their backwards'.
        self._to_run = {
            id(chunk): zip(
                *(names_of(stage, k, call.microbatches) for k in (FORWARD, BACKWARD)), strict=True
            )
            for chunk, stage in zip(call.chunks, stages, strict=True)
        }
        has_loss = call.has_loss and stages[-1] == header.stages - 1
        self._loss_chunk = call.chunks[-1] if has_loss else None
        # By the id of a forward's output, which Megatron holds until that backward.
        self._backwards: dict[int, str] = {}
        self._losses: list[torch.Tensor] = []
        self._tokens: list[torch.Tensor] = []

    @contextmanager
    def step(self) -> Iterator[None]:
        schedules = self._call.schedules
        with (
            wrapped(schedules, "forward_step", self._forward),
            wrapped(schedules, "backward_step", self._backward),
        ):
            yield
        if self._backwards or any(map(any, self._to_run.values())):
            words = "this Megatron ran actions outside its forward_step and backward_step"
            self._recorder.fail(UnsupportedError(words))

    def mean_loss(self) -> torch.Tensor | None:
        """Megatron has divided each loss by M, unless it divides by the tokens at the end."""
        if not self._losses:
            return None
        total = torch.stack(self._losses).float().sum()
        if self._call.config.calculate_per_token_loss and (tokens := self._tokens):
            return total / torch.stack(tokens).sum().clamp(min=1)
        return total

    def _forward(self, run: Method) -> Method:
        sink, fail, place = self._recorder.sink, self._recorder.fail, self._places["forward_step"]

        def hook(*args: Any, **kwargs: Any) -> Any:
            try:
                chunk = args[place] if len(args) > place else kwargs["model"]
                action, backward = next(self._to_run[id(chunk)])
                sink.add(ActionBegan(action, sink.now()))
                if sink.is_eager:
                    sink.flush()
            except Exception as error:
                fail(error)
            result = run(*args, **kwargs)
            try:
                sink.add(ActionEnded(action, sink.now()))
                output, tokens = result
                if self._call.trains:
                    self._backwards[id(output)] = backward
                if chunk is self._loss_chunk:
                    self._keep_loss(output[0] if isinstance(output, list) else output, tokens)
            except Exception as error:
                fail(error)
            return result

        return hook

    def _keep_loss(self, loss: object, tokens: torch.Tensor) -> None:
        if isinstance(loss, torch.Tensor) and loss.numel() == 1:
            self._losses.append(loss.detach())  # Megatron empties the tensor itself
            self._tokens.append(tokens)

    def _backward(self, run: Method) -> Method:
        sink, fail, place = self._recorder.sink, self._recorder.fail, self._places["backward_step"]

        def hook(*args: Any, **kwargs: Any) -> Any:
            try:
                output = args[place] if len(args) > place else kwargs["output_tensor"]
                sink.add(ActionBegan(action := self._backwards.pop(id(output)), sink.now()))
                if sink.is_eager:
                    sink.flush()
            except Exception as error:
                fail(error)
            result = run(*args, **kwargs)
            try:
                sink.add(ActionEnded(action, sink.now()))
            except Exception as error:
                fail(error)
            return result

        return hook
