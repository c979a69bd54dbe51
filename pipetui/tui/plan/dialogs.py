"""Asking where a plan should go."""

from pathlib import Path

from rich.text import Text
from textual.app import App

from pipetui.planner.export import save_plan, usage
from pipetui.planner.plan import Plan
from pipetui.render.timeline.export import export_timeline
from pipetui.settings.profiles import Profile
from pipetui.text import printable
from pipetui.tui.dialogs import Page, SaveAs


def ask_to_save(app: App[object], plan: Plan, profile: Profile) -> None:
    app.push_screen(
        SaveAs(
            "Save the plan as a profile",
            "Its schedule goes in a CSV beside it. Open the profile to run the plan.",
            f"{profile.path.stem}-plan.toml" if profile.path else "plan.toml",
            lambda path: save_plan(plan, profile, path),
        )
    )


def ask_to_export(app: App[object], plan: Plan) -> None:
    def explain(name: str | None) -> None:
        if name and name.lower().endswith(".csv"):
            lines = Text(printable(usage(plan, Path(name))))
            lines.highlight_regex(r"(?m)^# .*", "dim")
            app.push_screen(Page(f"Using {name}", lines))

    dialog = SaveAs(
        "Export the plan's schedule",
        "A CSV that torch and torchtitan load. The lines that use it come next. "
        "Name it .json for Perfetto, or .svg for a picture.",
        "plan.csv",
        lambda path: export_timeline(plan.timeline, path),
    )
    app.push_screen(dialog, explain)
