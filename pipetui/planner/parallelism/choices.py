"""The degrees and microbatches that divide some GPUs and a batch, and why a pin leaves none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pipetui.base.errors import SettingError
from pipetui.base.text import counted, listed
from pipetui.costs.gpus.degrees import divisors, nearest
from pipetui.estimates.setup import architecture_of
from pipetui.planner.parallelism.variants import Choice, Pins
from pipetui.schedules.schedule import MAX_ACTIONS, MAX_MICROBATCHES
from pipetui.settings.model import Settings

# A shorter piece of a sequence has too little attention to hide its traffic behind.
LEAST_CONTEXT_TOKENS = 4_096


@dataclass(frozen=True)
class Divisions:
    """The ways to divide so many GPUs and a global batch."""

    settings: Settings
    gpus: int
    batch: int
    pins: Pins

    def choices(self) -> list[Choice]:
        """Raises SettingError for the first pin that leaves none, with the values that would."""
        choices = self._matching_pins(list(self._degrees()), "context_parallel", "tensor_parallel")
        choices = self._matching_pins(choices, "processes", "data_parallel")
        choices = [each | batch for each in choices for batch in self._batches(each)]
        choices = self._matching_pins(choices, "microbatch_size", "microbatches")
        self._check_expert_and_shard_pins(choices)
        return choices

    def _degrees(self) -> Iterator[Choice]:
        settings, model = self.settings, architecture_of(self.settings)
        length, found = settings.sequence_length, False
        # CP must divide half of the sequence.
        context_sizes = [1] if length % 2 else divisors(math.gcd(self.gpus, length // 2))
        for context in context_sizes:
            # With sequence parallelism, TP must divide the tokens too. A gcd ignores the 0.
            tokens = length // context if settings.sequence_parallel else 0
            for tensor in divisors(math.gcd(self.gpus // context, model.key_value_heads, tokens)):
                rest = self.gpus // context // tensor
                for data in divisors(math.gcd(rest, self.batch)):
                    if rest // data <= settings.layers:
                        found = found or context == 1 or length // context >= LEAST_CONTEXT_TOKENS
                        yield {
                            "processes": rest // data,
                            "tensor_parallel": tensor,
                            "context_parallel": context,
                            "data_parallel": data,
                        }
        if not (found or "context_parallel" in self.pins):
            raise SettingError(
                "global_batch_size",
                f"A batch of {self.batch} cannot keep {self.gpus} GPUs at work: DP must divide "
                f"it, TP must divide the {counted(model.key_value_heads, 'key-value head')}, and "
                f"P is at most {settings.layers}. Use a batch of "
                f"{nearest(range(self.gpus, self.batch + 10 * self.gpus, self.gpus), self.batch)}.",
            )

    def _batches(self, choice: Choice) -> Iterator[Choice]:
        share = self.batch // choice["data_parallel"]
        most = most_microbatches(choice["processes"])
        sizes = (size for size in divisors(share) if share // size <= most)
        return ({"microbatch_size": size, "microbatches": share // size} for size in sizes)

    def _check_expert_and_shard_pins(self, choices: list[Choice]) -> None:
        """Raises SettingError for a pin on experts or on shards that no choice allows."""
        routed = architecture_of(self.settings).routed_experts
        ranks = {self.gpus // each["processes"] for each in choices}
        spreads = [
            {"expert_parallel": spread, "expert_tensor_parallel": slices}
            for gpus in ranks
            for spread in divisors(math.gcd(routed, gpus) if routed else 1)
            for slices in divisors(gpus // spread if routed else 1)
        ]
        self._matching_pins(spreads, "expert_parallel", "expert_tensor_parallel")
        replicas = {each["context_parallel"] * each["data_parallel"] for each in choices}
        self._matching_pins(
            [{"shard_group": n} for each in replicas for n in divisors(each)], "shard_group"
        )

    def _matching_pins(self, choices: list[Choice], *names: str) -> list[Choice]:
        for name in names:
            if name not in self.pins:
                continue
            value, possible = self.pins[name], sorted({each[name] for each in choices})
            if value not in possible:
                remedy = f"use {nearest(possible, value)}" if possible else "use fewer GPUs"
                raise SettingError(name, f"{name} {value} {self._rule(name)}: {remedy}.")
            choices = [each for each in choices if each[name] == value]
        return choices

    def _rule(self, name: str) -> str:
        """The rule on a degree, in words that follow the pin that breaks it."""
        model, length = architecture_of(self.settings), self.settings.sequence_length
        gpus, batch = f"the {counted(self.gpus, 'GPU')}", f"the batch of {self.batch}"
        heads = f"the {counted(model.key_value_heads, 'key-value head')}"
        if name.startswith("expert") and not model.routed_experts:
            return "needs a model with experts"
        if name == "processes":
            rest = f"leave a DP that divides {batch}"
            return f"must divide {gpus}, be at most the {self.settings.layers} layers, and {rest}"
        totals = {
            "context_parallel": [gpus, f"half of the {length} tokens"],
            "tensor_parallel": [heads, f"the {length} tokens", gpus],
            "data_parallel": [f"{gpus} over P × TP × CP", batch],
            "expert_parallel": ["the experts", f"{gpus} over P"],
            "expert_tensor_parallel": [f"{gpus} over P × EP"],
            "shard_group": ["CP × DP"],
        }.get(name, [f"{batch} over DP"])
        rule = f"must divide {listed(totals, 'and')}"
        if name == "microbatch_size" and self.batch > MAX_MICROBATCHES:
            rule += f" into at most {MAX_MICROBATCHES:,} microbatches"
        return f"{rule}, with the other pins" if len(self.pins) > 1 else rule


def most_microbatches(processes: int) -> int:
    """The most that can be simulated."""
    return min(MAX_MICROBATCHES, MAX_ACTIONS // 3 // processes)
