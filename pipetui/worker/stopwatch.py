"""Timing a few of the model's units by themselves, for a calibration."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

from pipetui.costs.transformer import TUNED
from pipetui.events.commands import Trial
from pipetui.settings.model import Settings
from pipetui.worker.model import build_units, next_token_loss
from pipetui.worker.own_stages import DeferringStage, OwnStage
from pipetui.worker.stages import hand_off_shape


class _Bench:
    """One trial's units as a stage."""

    def __init__(self, trial: Trial, device: torch.device) -> None:
        settings: Settings = trial.settings
        self._device, self._is_split = device, trial.is_split
        is_deferring = trial.is_split and settings.runtime == TUNED
        module = build_units(settings, trial.units).to(device)
        self._stage = (DeferringStage if is_deferring else OwnStage)(module)
        hidden = torch.randn(hand_off_shape(settings), device=device)
        tokens = torch.randint(settings.vocab_size, hidden.shape[:2], device=device)
        is_last = settings.units - 1 in trial.units
        self._inputs = tokens if 0 in trial.units else hidden
        self._loss = partial(next_token_loss, targets=tokens) if is_last else None
        self._gradient = hidden.new_ones(()) if is_last else hidden
        self.run()  # the first pass also makes the gradients

    def run(self) -> list[float]:
        """The seconds of F and B, or of F, I and W."""
        stage = self._stage
        forward = self._time(stage.forward, self._inputs, self._loss)
        if not self._is_split:
            return [forward, self._time(stage.backward, self._gradient)]
        input_half = self._time(stage.backward_input, self._gradient)
        return [forward, input_half, self._time(stage.backward_weight)]

    def _time(self, action: Callable[..., object], *arguments: object) -> float:
        began = time.perf_counter()
        action(0, *arguments)
        if self._device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - began


class Stopwatch:
    """Times trials. Each is built when it is first asked for, and then kept."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._benches: dict[Trial, _Bench] = {}

    def time(self, trials: Sequence[Trial]) -> list[list[float]]:
        for trial in trials:
            if trial not in self._benches:
                self._benches[trial] = _Bench(trial, self._device)
        return [self._benches[trial].run() for trial in trials]
