"""`pipetui simulate` with lists: a table of predictions, and a plot."""

from collections.abc import Callable, Sequence

from pipetui.base.errors import InputError
from pipetui.cli import output
from pipetui.cli.answers import Answers
from pipetui.render.export.exportables import of_chart, of_table
from pipetui.render.export.formats import PICTURES, TABLES, check_path
from pipetui.render.reports import predicted_grid as reports
from pipetui.render.reports.settings import settings_caption
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.sweeps.axes import with_lists
from pipetui.sweeps.predicted import predict_lists


def simulate_lists(
    settings: Settings,
    lists: dict[str, str],
    sized: Callable[[Settings], Settings],
    plots: Sequence[str],
    answers: Answers,
) -> None:
    """`lists` has the text of each flag that lists several values. `sized` sets DP and M."""
    export, as_json = answers.export, answers.as_json
    if answers.tokens and not as_json:
        raise InputError("With lists, --tokens goes with --json.")
    if plots and as_json:
        raise InputError("--plot draws on the terminal, and so does not go with --json.")
    is_picture = export and check_path(export, TABLES | PICTURES) in PICTURES
    grid = predict_lists(with_lists(Profile(settings), lists), sized)
    views = [reports.read_view(grid, text) for text in plots] or [reports.usual_view(grid)]
    output.warn([*grid.notes, *(each.note for each in grid.left_out)])
    if export:
        caption = settings_caption(settings, varying=lists)
        if is_picture:
            title, chart = reports.predicted_chart(grid, views[0], has_colour=True)
            of_chart(title, chart, caption).write(export)
            output.warn([f"{export} has only the first plot."] if views[1:] else [])
        else:
            of_table(reports.predicted_table(grid), "predicted", caption).write(export)
    if as_json:
        left_out = [each.report() for each in grid.left_out]
        rows = [
            answers.as_asked(row.report(spans=answers.spans), row.prediction) for row in grid.rows
        ]
        output.print_json({"rows": rows, "left_out": left_out})
    else:
        reports.print_predicted(output.console(), grid, views)
    output.skip_freeing(grid)
