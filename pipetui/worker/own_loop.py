"""pipetui's own loop: a rank's instructions, listed once, over buffers that are kept.

The tuned runtime uses it because it does little between actions. Two-way orders use it because
torch's runtime allows a stage only one rank.
"""

import socket
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from pipetui.costs.transformer import TUNED
from pipetui.events.records import FORMAT_VERSION, Header
from pipetui.jobs.job import Job
from pipetui.recording.sink import Sink
from pipetui.schedules.actions import BACKWARD, FORWARD, WEIGHT, Action
from pipetui.worker.action_log import ActionLog
from pipetui.worker.emulation import lasting
from pipetui.worker.lengths import Unpadded
from pipetui.worker.own_stages import DeferringStage, OwnStage
from pipetui.worker.program import Operation, program_of, suppliers_of
from pipetui.worker.runtime import StepWork
from pipetui.worker.stages import hand_off_shape
from pipetui.worker.tuning import tuned_threads


class OwnLoop:
    """`modules` are the rank's, by stage."""

    def __init__(
        self, job: Job, modules: Mapping[int, nn.Module], sink: Sink, device: torch.device
    ) -> None:
        settings, schedule, rank = job.settings, job.schedule, dist.get_rank()
        self._job, self._rank, self._is_tuned = job, rank, settings.runtime == TUNED
        self._group: Any = dist.group.WORLD
        row = schedule.rows[rank]
        deferring = {stage for stage, kind, _ in row if kind == WEIGHT and self._is_tuned}
        self._stages = {
            index: (DeferringStage if index in deferring else OwnStage)(module)
            for index, module in modules.items()
        }
        self._log = ActionLog(sink, row, [] if settings.emulate else list(modules.values()))
        self._program = list(program_of(schedule.graph, rank))
        # gloo sends only once the receive is posted. NCCL would queue sends behind early receives.
        if device.type == "cpu":
            # The sort is stable, so hand-offs still match by their order.
            self._program.sort(key=lambda each: each.operation is not Operation.RECEIVE)
        suppliers, shape = suppliers_of(schedule.graph), hand_off_shape(settings)
        self._takers = {supplier: action for action, supplier in suppliers.items()}
        # One for each action that takes its input from another stage, as torch keeps.
        self._buffers = {
            action: torch.empty(shape, device=device) for action in row if action in suppliers
        }
        self._loss_gradient = torch.tensor(1 / schedule.microbatches, device=device)

    def header(self) -> Header:
        schedule = self._job.schedule
        shape = schedule.processes, schedule.stages, schedule.microbatches
        order = schedule.strings()[self._rank]
        return Header(
            FORMAT_VERSION, self._rank, *shape, schedule.name, order, host=socket.gethostname()
        )

    def repeat_memory(self) -> None:
        self._log.meter = None

    def buffer_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers.values())

    def run(self, work: StepWork, *, observe: bool) -> Tensor | None:
        with tuned_threads() if self._is_tuned else nullcontext(), self._log.step(observe):
            for stage in self._stages.values():
                if isinstance(stage, DeferringStage):
                    stage.deferral.meter = self._log.meter if observe else None
            losses = self._run_program(work)
            if self._job.schedule.is_two_way:
                return self._add_up_with_mirror(losses)
        return torch.stack(losses).mean() if losses else None

    def _run_program(self, work: StepWork) -> list[Tensor]:
        """Returns the losses of the microbatches that end on this rank."""
        log, buffers, losses = self._log, self._buffers, []
        receiving: dict[Action, dist.Work] = {}
        sending: list[dist.Work] = []
        outgoing: dict[Action, Tensor] = {}
        for operation, action, peer in self._program:
            if operation is Operation.RECEIVE:
                receiving[action] = self._group.recv([buffers[action]], peer, 0)
            elif operation is Operation.SEND:
                sending.append(self._group.send([outgoing.pop(action)], peer, 0))
            else:
                if action in receiving:
                    log.wait(receiving.pop(action))
                result = log.run(action, self._emulate if work.seconds else self._compute, work)
                if taker := self._takers.get(action):
                    # A stage on this same rank takes the tensor as it is.
                    (buffers if taker in buffers else outgoing)[taker] = result
                elif action.kind == FORWARD:
                    losses.append(result)
        log.wait(*sending)
        return losses

    def _emulate(self, action: Action, work: StepWork) -> Tensor | None:
        with lasting(work.seconds[action]):
            return self._compute(action, work)

    def _compute(self, action: Action, work: StepWork) -> Tensor | None:
        stage, (_, kind, microbatch) = self._stages[action.stage], action
        if kind == FORWARD:
            return self._forward(stage, action, work)
        if kind == WEIGHT:
            stage.backward_weight(microbatch)
            return None
        backward = stage.backward if kind == BACKWARD else stage.backward_input
        return backward(microbatch, self._buffers.get(action, self._loss_gradient))

    def _forward(self, stage: OwnStage, action: Action, work: StepWork) -> Tensor:
        microbatch, size = action.microbatch, self._job.settings.sequences_per_microbatch
        rows = slice(microbatch * size, (microbatch + 1) * size)
        if isinstance(stage.module, Unpadded) and work.lengths:
            stage.module.length = work.lengths[microbatch]
        inputs = self._buffers[action] if action.stage else work.tokens[rows]
        if action in self._takers:
            return stage.forward(microbatch, inputs)
        targets = work.targets[rows]
        return stage.forward(microbatch, inputs, lambda output: work.loss(output, targets))

    @torch.no_grad()
    def _add_up_with_mirror(self, losses: list[Tensor]) -> Tensor | None:
        """Adds up gradients and the loss with the rank that has the other copy of these stages.

        Both ranks add the same two numbers, so a stage's copies stay identical.
        """
        mirror = self._job.processes - 1 - self._rank
        loss = [torch.stack(losses).sum() * self._loss_gradient] if losses else []
        parameters = (p for stage in self._stages.values() for p in stage.module.parameters())
        tensors = [p.grad for p in parameters if p.grad is not None] + loss
        ours = torch.cat([tensor.flatten() for tensor in tensors])
        theirs = torch.empty_like(ours)
        swap = [dist.P2POp(dist.isend, ours, mirror), dist.P2POp(dist.irecv, theirs, mirror)]
        self._log.wait(*dist.batch_isend_irecv(swap))
        sums = (ours + theirs).split([each.numel() for each in tensors])
        for tensor, total in zip(tensors, sums, strict=True):
            tensor.copy_(total.view_as(tensor))
        return loss[0] if loss else None
