"""A Textual app with a form and tabs, and nothing else: what a first frame costs at least."""

from textual.app import App
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, Footer, Input, Label, Select, TabbedContent, TabPane


class Bare(App):
    def compose(self):
        with TabbedContent():
            with TabPane("Run"), Horizontal(), VerticalScroll():
                yield Select([("one", 1), ("two", 2)], compact=True)
                for index in range(12):
                    yield Label(f"Field {index}")
                    yield Input("1", compact=True)
                yield Button("Run")
            for name in ("Compare", "Sweep", "History", "Plan"):
                yield TabPane(name)
        yield Footer()


if __name__ == "__main__":
    Bare().run()
