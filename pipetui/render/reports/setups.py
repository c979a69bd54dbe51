"""The best few setups for some GPUs, as a table."""

from collections.abc import Sequence

from pipetui.base.text import GIB, seconds, three_figures
from pipetui.costs.transformer import NONE
from pipetui.planner.candidates import title_at
from pipetui.planner.rated_setup import RatedSetup
from pipetui.render.table import Column, Table, figure
from pipetui.settings.model import Settings


def setups_table(setups: Sequence[RatedSetup]) -> Table[RatedSetup]:
    def setting(heading: str, name: str, drop_order: int = 0) -> Column[RatedSetup]:
        return figure(heading, lambda row: getattr(row.settings, name), str, drop_order=drop_order)

    def title(row: RatedSetup) -> str:
        return title_at(row.settings.schedule, row.settings.virtual_stages or 1)

    optional = {"CP": "context_parallel", "EP": "expert_parallel", "ETP": "expert_tensor_parallel"}
    columns: list[Column[RatedSetup]] = [
        setting("P", "processes"),
        setting("TP", "tensor_parallel"),
        setting("DP", "data_parallel"),
        *(
            setting(heading, name)
            for heading, name in optional.items()
            if any((getattr(row.settings, name) or 1) > 1 for row in setups)
        ),
        Column(
            "M × size",
            lambda row: f"{row.settings.microbatches} × {row.settings.microbatch_size}",
            True,
            drop_order=3,
        ),
        Column(
            "Schedule",
            title,
            colour=lambda row, palette: palette.schedule_colour(row.settings.schedule),
        ),
        Column("Recompute, offload", lambda row: _savings(row.settings), drop_order=2),
        figure("Step", lambda row: row.step_seconds, seconds),
        figure("tokens/s", lambda row: row.tokens_per_second, three_figures, drop_order=4),
        figure("MFU", lambda row: row.mfu, "{:.1%}".format, drop_order=1),
        figure("GiB", lambda row: row.peak_bytes / GIB, "{:.1f}".format),
    ]
    return Table(columns, setups, RatedSetup.report)


def _savings(settings: Settings) -> str:
    """Short enough for a column. The plan's own are spelled out above the table."""
    words = ["FSDP"] if settings.shard_weights else []
    if settings.recompute_layers:
        words.append(f"full on {settings.recompute_layers}")
    elif settings.recompute != NONE:
        words.append(settings.recompute)
    if settings.offload_layers:
        words.append(f"{settings.offload_layers} on host")
    if settings.offload_optimizer:
        words.append("Adam on host")
    return ", ".join(words) or "–"
