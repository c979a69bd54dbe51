"""A plan's pages, and asking where it should go."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType

from pipetui.files import write_text
from pipetui.planner.export import save_plan, usage
from pipetui.planner.plan import Plan
from pipetui.planner.targets.target import Target
from pipetui.render.reports.estimate import estimate_page
from pipetui.render.reports.plan import ranking_table
from pipetui.render.timeline.export import export_timeline
from pipetui.schedules.cautions import export_cautions
from pipetui.settings.profiles import Profile
from pipetui.text import printable
from pipetui.tui.dialogs import Page, SaveAs, show_cautions
from pipetui.tui.themes import palette_of


def _code(text: str) -> Text:
    lines = Text(printable(text))
    lines.highlight_regex(r"(?m)^# .*", "dim")
    return lines


class _SettingsPage(Page):
    KEYS = "c copy · w write to a file · esc close"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c,C", "copy", show=False),
        Binding("w", "write", show=False),
    ]

    def __init__(self, target: Target, text: str) -> None:
        super().__init__(f"Settings for {target.title}", _code(text))
        self._file, self._text = f"{target.name}-settings{target.suffix}", printable(text)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._text)
        self.notify("Sent to the terminal's clipboard. If it does not take it, w writes a file.")

    def action_write(self) -> None:
        write = partial(write_text, text=self._text)
        self.app.push_screen(SaveAs("Write the settings", "As on this page.", self._file, write))


def show_settings(app: App[object], plan: Plan) -> None:
    if export := plan.export():
        app.push_screen(_SettingsPage(plan.request.target, export.text))
    else:
        app.notify("Choose a framework under Real model, For, and search again.")


def show_estimate(app: App[object], plan: Plan) -> None:
    if estimate := plan.prediction.estimate:
        palette, width = palette_of(app), Page.text_width(app)
        table = ranking_table(plan).rich(palette)
        table.columns[-1].no_wrap = False
        others = Text("\nBuilt-in schedules on these degrees", "bold"), table
        app.push_screen(
            Page("The estimate", Group(estimate_page(estimate, palette, width), *others))
        )


def ask_to_save(app: App[object], plan: Plan, profile: Profile) -> None:
    def save(path: Path) -> None:
        save_plan(plan, profile, path)
        show_cautions(app, export_cautions(plan.schedule))

    app.push_screen(
        SaveAs(
            "Save the plan as a profile",
            "Its schedule goes in a CSV beside it. Open the profile to run the plan.",
            f"{profile.path.stem}-plan.toml" if profile.path else "plan.toml",
            save,
        )
    )


def ask_to_export(app: App[object], plan: Plan) -> None:
    def explain(name: str | None) -> None:
        if name and name.lower().endswith(".csv"):
            app.push_screen(Page(f"Using {name}", _code(usage(plan, Path(name)))))

    dialog = SaveAs(
        "Export the plan's schedule",
        "A CSV that torch and torchtitan load. The lines that use it come next. "
        "Name it .json for Perfetto, or .svg for a picture.",
        "plan.csv",
        lambda path: export_timeline(plan.timeline, path),
    )
    app.push_screen(dialog, explain)
