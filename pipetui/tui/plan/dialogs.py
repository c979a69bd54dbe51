"""A plan's pages, and asking where it should go."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType

from pipetui.base.errors import InputError
from pipetui.base.files import write_text
from pipetui.base.text import printable
from pipetui.frameworks.framework import Framework
from pipetui.planner.export import usage
from pipetui.planner.plan import Plan
from pipetui.planner.saving import profile_to_update, save_plan
from pipetui.render.export.exportables import Exportable
from pipetui.render.export.formats import TIMELINES
from pipetui.render.export.timelines import export_timeline
from pipetui.render.reports.estimate import estimate_page
from pipetui.render.reports.plan import plan_caption, ranking_table
from pipetui.render.reports.plan_words import costs_line, details
from pipetui.schedules.cautions import export_cautions
from pipetui.settings.profiles import Profile
from pipetui.tui.dialogs import Page, SaveAs, show_cautions
from pipetui.tui.themes import palette_of

# Searches again for a plan that is safe to export, and passes it to the callback.
SearchAgain = Callable[[Callable[[Plan], None]], None]
_SPLITS_UNASKED = (
    "This plan splits backwards, which makes replicas diverge under DDP. So its CSV comes from a "
    "new search, with whole backwards. To keep the split, set Backwards to split, under Pins."
)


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

    def __init__(self, framework: Framework, text: str) -> None:
        super().__init__(f"Settings for {framework.title}", _code(text))
        self._file, self._text = f"{framework.name}-settings{framework.suffix}", printable(text)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._text)
        self.notify("Sent to the terminal's clipboard. If it does not take it, w writes a file.")

    def action_write(self) -> None:
        write = partial(write_text, text=self._text)
        self.app.push_screen(SaveAs("Write the settings", "As on this page.", self._file, write))


def show_settings(app: App[object], plan: Plan) -> None:
    if export := plan.export():
        app.push_screen(_SettingsPage(plan.request.framework, export.text))
    else:
        app.notify("Choose a framework under Real model, For, and search again.")


def show_details(app: App[object], plan: Plan) -> None:
    if not (estimate := plan.prediction.estimate):
        app.push_screen(Page("The plan", f"{details(plan)}\n\n{costs_line(plan)}"))
        return
    palette, width = palette_of(app), Page.text_width(app)
    table = ranking_table(plan).rich(palette)
    table.columns[-1].no_wrap = False
    others = Text("\nBuilt-in schedules on these degrees", "bold"), table
    app.push_screen(Page("The estimate", Group(estimate_page(estimate, palette, width), *others)))


def _write_safely(
    app: App[object], plan: Plan, write: Callable[[Plan], None], search_again: SearchAgain
) -> None:
    """What goes to a file has split backwards only if the user asked for them."""

    def write_later(safe: Plan) -> None:
        try:
            write(safe)
        except InputError as error:
            app.notify(str(error), severity="error", timeout=20)

    if plan.splits_backwards_by_default:
        app.notify("Searching again with whole backwards. The file is written after that.")
        search_again(write_later)
    else:
        write(plan)


def _explained(explanation: str, plan: Plan) -> str:
    return (
        f"{explanation}\n\n{_SPLITS_UNASKED}" if plan.splits_backwards_by_default else explanation
    )


def ask_to_save(app: App[object], plan: Plan, profile: Profile, search_again: SearchAgain) -> None:
    def save(path: Path, safe: Plan) -> None:
        csv = save_plan(safe, profile, path)
        app.notify(f"Saved {path}, with its schedule in {csv}")
        show_cautions(app, export_cautions(safe.schedule))

    def accept(path: Path) -> None:
        profile_to_update(path, plan.request.settings)
        _write_safely(app, plan, partial(save, path), search_again)

    explanation = "Its schedule goes in a CSV beside it. Open the profile to run the plan."
    app.push_screen(
        SaveAs(
            "Save the plan as a profile",
            _explained(explanation, plan),
            f"{profile.path.stem}-plan.toml" if profile.path else "plan.toml",
            accept,
            verb="updates",
            says_saved=False,
        )
    )


def exportable_plan(app: App[object], plan: Plan, search_again: SearchAgain) -> Exportable:
    def export_order(path: Path, safe: Plan) -> None:
        export_timeline(safe.timeline, path)
        # Later, so that it opens once the dialog has closed.
        app.call_later(app.push_screen, Page(f"Using {path}", _code(usage(safe, path))))

    def accept(path: Path) -> None:
        if path.suffix.lower() == ".csv":
            _write_safely(app, plan, partial(export_order, path), search_again)
        else:
            export_timeline(plan.timeline, path, caption=plan_caption(plan))
            app.notify(f"Saved {path}")

    formats = {".csv": "torch and torchtitan"} | {x: TIMELINES[x] for x in TIMELINES if x != ".csv"}
    note = _explained("After a CSV come the lines that use it.", plan)
    return Exportable("The plan", "plan", formats, accept, note=note, reports_itself=True)
