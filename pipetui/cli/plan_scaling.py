"""`pipetui plan` with several counts of GPUs."""

import time
from dataclasses import replace

from pipetui.base.errors import InputError
from pipetui.base.text import counted
from pipetui.cli import output
from pipetui.cli.answers import Answers
from pipetui.cli.searching import search_for
from pipetui.costs.calibration import ORDINARY
from pipetui.planner.changes.review import Review
from pipetui.planner.inputs import request_for
from pipetui.planner.plan import Plan
from pipetui.planner.rated_setup import RatedSetup
from pipetui.render.charts.drawing import draw_chart
from pipetui.render.charts.model import Chart
from pipetui.render.export.exportables import of_chart, of_table
from pipetui.render.export.formats import PICTURES, TABLES, check_path
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.review import doubts, scale_words
from pipetui.render.reports.scaling import SCALING_TITLE, scaling_chart, scaling_table
from pipetui.render.table import Table
from pipetui.settings.plan_options import PLAN_FIELDS
from pipetui.sources.source import CostSource
from pipetui.system.exits import EXIT_INTERRUPTED

MOST_COUNTS = 16
_CHART_HEIGHT = 14
_LEAST_SECONDS = 0.1


def counts_in(text: str | None) -> list[int]:
    """The counts that --gpus lists, from the least. Empty unless it lists several."""
    if not text or "," not in text:
        return []
    items = [item.strip() for item in text.split(",") if item.strip()]
    if not 0 < len(items) <= MOST_COUNTS or any(item.startswith("0") for item in items):
        raise InputError(f"--gpus lists up to {MOST_COUNTS} counts, as in 256,512,1024.")
    return sorted(set(map(PLAN_FIELDS["gpus"].parse, items)))


def plan_scaling(
    source: CostSource, counts: list[int], review: Review | None, answers: Answers
) -> int:
    export, scale = answers.export, review.scale if review else 1.0
    is_picture = export and check_path(export, TABLES | PICTURES) in PICTURES
    output.warn([*scale_words(review), *doubts(review)] if review else [])
    plans, was_stopped = _search_counts(source, counts)
    table, chart = scaling_table(plans, answers.tokens, scale), scaling_chart(plans, scale)
    if answers.as_json:
        rows = [answers.as_asked(plan.report(), plan.prediction, scale) for plan in plans.values()]
        output.print_json({"rows": rows} | (review.report() if review else {}))
    else:
        _print_scaling(table, chart)
    if export:
        caption = f"{source.subject}, estimated"
        what = (
            of_chart(SCALING_TITLE, chart, caption)
            if is_picture
            else of_table(table, "scaling", caption)
        )
        what.write(export)
    return EXIT_INTERRUPTED if was_stopped else 0


def _search_counts(source: CostSource, counts: list[int]) -> tuple[dict[int, Plan], bool]:
    """The searches share the time limit. Returns whether Ctrl-C ended them too."""
    plans, failures, was_stopped = {}, {}, False
    ends = time.monotonic() + (whole := source.options.time_limit)
    for place, gpus in enumerate(counts):
        # A limit of 0 would mean no clock.
        limit = whole and max(_LEAST_SECONDS, (ends - time.monotonic()) / (len(counts) - place))
        own = replace(source, options=replace(source.options, gpus=gpus, time_limit=limit))
        try:
            plans[gpus], was_stopped = search_for(request_for(own, lambda: ORDINARY))
        except InputError as error:
            failures[gpus] = error
        if was_stopped:
            break
    if not plans:
        raise failures[counts[-1]]
    output.warn(
        f"There is no plan for {counted(gpus, 'GPU')}. {why}" for gpus, why in failures.items()
    )
    output.warn(dict.fromkeys(note for plan in plans.values() for note in plan.notes))
    return plans, was_stopped


def _print_scaling(table: Table[RatedSetup], chart: Chart) -> None:
    out = output.console()
    palette = palette_for(out)
    out.print(SCALING_TITLE, style="bold")
    out.print(table.fitted(out.width).rich(palette))
    out.print("\ntokens/s against GPUs · estimated", style="bold")
    out.print(draw_chart(chart, min(out.width, 100), _CHART_HEIGHT, palette))
    out.print("Give one count for its plan's memory and settings.", style=palette.muted)
