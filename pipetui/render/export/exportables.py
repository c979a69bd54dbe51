"""The things on a screen that can go to a file, and which of them a file's name asks for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipetui.estimates.estimate import Estimate
from pipetui.render.charts.model import Chart
from pipetui.render.export.formats import PICTURES, TABLES, TIMELINES, Formats, check_path
from pipetui.render.export.tables import export_table
from pipetui.render.export.timelines import export_timeline
from pipetui.render.table import Table
from pipetui.render.timeline.picture import heading
from pipetui.timeline.model import Timeline
from pipetui.traces.loaded import LoadedJob


@dataclass(frozen=True)
class Exportable:
    """Something to export. `write` may return cautions about using the file.

    One that `is_part` of another is written only if the user chooses it. `note` is for
    reading beforehand. One that `reports_itself` tells the user when its file is written.
    """

    title: str
    stem: str
    formats: Formats
    write: Callable[[Path], Sequence[str] | None]
    is_part: bool = False
    note: str = ""
    reports_itself: bool = False
    is_one_timeline: bool = False

    @property
    def file_name(self) -> str:
        return self.stem + next(iter(self.formats))


def for_path(path: Path, chosen: Exportable, offered: Sequence[Exportable]) -> Exportable:
    """`chosen` if it can be written with the path's suffix, or else the first offer that can."""
    others = (each for each in offered if not each.is_part)
    found = next((x for x in (chosen, *others) if path.suffix.lower() in x.formats), chosen)
    check_path(path, found.formats)
    return found


def _stem(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.partition(" · ")[0].lower()))[:60] or "export"


def of_timelines(
    stack: Sequence[Timeline], titles: Sequence[str], caption: str, job: LoadedJob | None = None
) -> list[Exportable]:
    """A picture has the whole stack. A schedule's CSV or a trace can hold only one timeline."""
    titles = titles or list(map(heading, stack))

    def write_all(path: Path) -> None:
        from pipetui.render.export.figures.timelines import write_timelines

        write_timelines(stack, titles, caption, path)

    def alone(timeline: Timeline, title: str) -> Exportable:
        of_job = None if timeline.is_simulated else job
        write = partial(export_timeline, timeline, of_job=of_job, caption=caption, title=title)
        stem = f"{Path(timeline.name).stem}-{timeline.source}"
        formats = PICTURES if timeline.ring else TIMELINES
        return Exportable(
            f"Timeline: {title}", stem, formats, write, len(stack) > 1, is_one_timeline=True
        )

    each = list(map(alone, stack, titles))
    together = Exportable(f"All {len(stack)} timelines", "timelines", PICTURES, write_all)
    return [together, *each] if len(stack) > 1 else each


def of_chart(title: str, chart: Chart, caption: str) -> Exportable:
    def write(path: Path) -> None:
        from pipetui.render.export.figures.charts import write_chart

        write_chart(chart, title, caption, path)

    return Exportable(f"Chart: {title}", _stem(title), PICTURES, write)


def of_memory(title: str, estimate: Estimate, caption: str) -> Exportable:
    def write(path: Path) -> None:
        from pipetui.render.export.figures.charts import write_memory

        write_memory(estimate, title, caption, path)

    return Exportable(f"Chart: {title}", "memory", PICTURES, write)


def of_table(table: Table[Any], stem: str, caption: str = "") -> Exportable:
    write = partial(export_table, replace(table, notes=[*table.notes, caption]))
    return Exportable(f"Table: {table.title or stem}", stem, TABLES, write)
