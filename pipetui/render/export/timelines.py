"""Writing a timeline to a file, in the format that the file's suffix names."""

from pathlib import Path

from pipetui.base.files import write_text
from pipetui.render.export.formats import TIMELINES, check_path
from pipetui.render.timeline.picture import heading
from pipetui.schedules.cautions import export_cautions
from pipetui.schedules.csv_format import write_csv
from pipetui.timeline.model import Timeline
from pipetui.traces.chrome import write_chrome_trace
from pipetui.traces.loaded import LoadedJob


def export_timeline(
    timeline: Timeline,
    path: Path,
    of_job: LoadedJob | None = None,
    caption: str = "",
    title: str = "",
) -> list[str]:
    """Write the file, and return cautions about running it.

    A trace has the job's findings, and a picture has the `caption` at its foot.
    """
    suffix = check_path(path, TIMELINES)
    if suffix == ".csv":
        write_text(path, write_csv(schedule := timeline.complete_schedule()))
        return export_cautions(schedule)
    if suffix == ".json":
        write_text(path, write_chrome_trace(timeline, of_job))
    else:
        from pipetui.render.export.figures.timelines import write_timelines

        write_timelines([timeline], [title or heading(timeline)], caption, path)
    return []
