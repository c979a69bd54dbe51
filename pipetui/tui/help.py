"""The help page, made from the bindings and the schedules themselves."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode

from pipetui.render.palette import Palette
from pipetui.schedules.catalog import BY_FAMILY
from pipetui.tui.themes import palette_of
from pipetui.tui.widgets.timeline_panel import TimelinePanel

_INTRODUCTION = (
    "A pipeline cuts a model into stages, one or more to a process (a rank), and streams "
    "microbatches through them. Each lane of the timeline is a rank, each block an action, and "
    "each number a microbatch. The tinted gaps are the bubble: time that a rank spends idle."
)
TERMS = (
    ("rank", "One process of the pipeline. There are P of them."),
    ("stage", "A run of the model's layers. Each rank holds v of them: its virtual stages."),
    ("microbatch", "One of the M pieces that a step's batch is streamed through the stages in."),
    ("F, B", "A forward and a whole backward. 2F0 is stage 2, forward, microbatch 0."),
    ("I, W", "A backward's two halves: the input's gradient, and the weights'."),
    (
        "pair",
        "A forward and a backward issued as one, to run at the same time. It is drawn in two.",
    ),
    ("two-way", "Fed from both ends. Microbatches go down or up, so two ranks hold each stage."),
    ("bubble", "The share of the ranks' time, from first start to last end, spent not computing."),
    ("fill", "From the start until every rank has begun a backward."),
    ("steady", "Between fill and drain, when forwards and backwards take turns."),
    ("drain", "From the end of the last forward to the end of the step."),
    ("held", "Activations that a rank keeps from a forward until its backward."),
    ("hand-off", "A tensor sent from one rank to another."),
    ("L2a, L2b", "Layer 2's attention and its MLP. emb is the embedding."),
    ("tick", "The unit of typed costs. A forward takes one, unless the form says otherwise."),
    ("critical path", "The chain of actions in which any delay makes the whole step longer."),
    ("race", "Runs that take steps in turns, so that the machine's noise falls on all alike."),
    ("predicted", "From the form's costs, or from its model on this machine. Nothing ran."),
    ("estimated", "From a real model's shape and a GPU's data sheet. Nothing ran."),
    ("TP, DP", "Tensor- and data-parallel degrees. CP divides sequences, and EP experts."),
    ("MFU", "The model's own FLOPs each second, as a share of the GPUs' peak."),
    ("ideal", "The textbook's figure, with equal stages and free hand-offs."),
    ("emulated", "Real processes and hand-offs, with stages that sleep their costs."),
    ("measured", "Timed on a real model."),
)


def explained_bindings(
    app: App[object], owner: DOMNode | type[DOMNode]
) -> Iterator[tuple[str, Binding]]:
    """The class's own bindings that have a tooltip, each with its first key as it is shown."""
    for binding in owner.BINDINGS:
        if isinstance(binding, Binding) and binding.tooltip:
            first = binding.with_key(binding.key.split(",")[0], binding.key_display)
            yield app.get_key_display(first), binding


def _section(title: str, rows: Iterable[tuple[str, str]], palette: Palette) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style=palette.accent, width=19)
    table.add_column()
    for name, meaning in rows:
        table.add_row(Text(name), Text(meaning))
    return Group(Text(f"\n{title}", "bold"), table) if table.rows else Group()


def help_page(app: App[object], place: DOMNode, title: str) -> RenderableType:
    """The help for `place`, which is the tab or screen in front."""
    from pipetui.tui.widgets.editing_panel import EditingPanel

    palette = palette_of(app)

    def keys(
        owner: DOMNode | type[DOMNode], where: DOMNode | None = None
    ) -> Iterator[tuple[str, str]]:
        """With `where`, only those that work there."""
        for key, binding in explained_bindings(app, owner):
            if where is None or where.check_action(binding.action.partition("(")[0], ()):
                yield key, f"{binding.description}. {binding.tooltip}."

    editor = next((panel for panel in place.query(EditingPanel) if panel.region), None)
    anywhere = keys(app, app if len(app.screen_stack) > 1 else None)
    own = dict(keys(place))
    return Group(
        Text(_INTRODUCTION),
        _section("Anywhere", (row for row in anywhere if row[0] not in own), palette),
        _section(title, own.items(), palette),
        _section(
            "On a timeline (a click also moves the cursor)", keys(TimelinePanel, editor), palette
        ),
        _section("In the editor and the puzzles", keys(EditingPanel), palette),
        _section("Schedules", ((f.title, f.summary) for f in BY_FAMILY.values()), palette),
        _section("Terms", TERMS, palette),
    )
