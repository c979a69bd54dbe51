"""An estimate for GPUs in a picture and in words."""

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from pipetui.base.text import GIB, number, printable
from pipetui.costs.gpus.devices import BUNDLED_GPUS
from pipetui.costs.models.configs import bundled_models, load_config
from pipetui.estimates.estimate import Estimate
from pipetui.estimates.gpu_files import load_gpu
from pipetui.render.memory_bars import fit_colour, memory_bars
from pipetui.render.palette import Palette
from pipetui.render.scales import parameter_count
from pipetui.render.time_bar import time_bar


def model_summary(name: str) -> str:
    """For a list of the bundled ones."""
    if name not in bundled_models():
        return ""
    model = (config := load_config(name)).architecture(config.size)
    experts = f", {model.routed_experts} experts" if model.routed_experts else ""
    size = f"{len(model.layers)} layers of width {model.width:,}"
    return f"{parameter_count(model.parameters)} parameters, {size}{experts}"


def gpu_summary(name: str) -> str:
    if name not in BUNDLED_GPUS:
        return ""
    gpu = load_gpu(name)
    words = f"{gpu.memory / GIB:.0f} GiB, {number(gpu.peak / 1e12)} TFLOP/s"
    if gpu.checked_precisions:
        return words
    return f"{words}. Too few published runs stand behind it, so times are rough."


def memory_title(estimate: Estimate) -> str:
    return printable(f"Memory on each {estimate.setup.gpu.name} · estimated")


def fit_sentence(estimate: Estimate) -> str:
    return estimate.misfit_words or f"It fits in {estimate.setup.usable_words}."


def time_report(estimate: Estimate, palette: Palette, width: int, scale: float = 1.0) -> Group:
    title = "Where the time goes · estimated" + ("" if scale == 1 else ", and scaled to the log")
    bar = time_bar(estimate.time_parts.scaled(scale), palette, min(width, 100))
    return Group(Text(title, "bold"), *bar)


def memory_report(estimate: Estimate, palette: Palette, width: int) -> RenderableType:
    bars = memory_bars(estimate, palette, min(width, 100))
    look = fit_colour(estimate.fit, palette) or palette.good
    return Group(Text(memory_title(estimate), "bold"), *bars, Text(fit_sentence(estimate), look))


def estimate_page(estimate: Estimate, palette: Palette, width: int) -> Group:
    memory = memory_report(estimate, palette, width)
    time = time_report(estimate, palette, width)
    return Group(assumptions_report(estimate, palette), Text(), time, Text(), memory)


def assumptions_report(estimate: Estimate, palette: Palette) -> RenderableType:
    grid = Grid.grid(padding=(0, 1))
    for assumption in estimate.assumptions:
        grid.add_row(Text("•", palette.muted), Text(printable(assumption), palette.muted))
    return Group(Text("Assumptions", "bold"), grid)
