"""How many of a model's units each stage gets."""

from pipetui.base.errors import SettingError
from pipetui.base.text import counted, listed
from pipetui.costs.stages import Split
from pipetui.settings.layout import split_of_layout
from pipetui.settings.model import Settings
from pipetui.sources.source import CostSource


def even_split(layers: int, stages: int) -> Split:
    """Half-blocks dealt evenly, the spare ones early, plus the embedding and the head."""
    each, spare = divmod(2 * layers, stages)
    split = [each + 1] * spare + [each] * (stages - spare)
    split[0] += 1
    split[-1] += 1
    return tuple(split)


def even_layers(layers: int, stages: int, mtp_layers: int) -> Split:
    """Whole layers, as frameworks cut them. The two end stages are the last to get a spare one.

    MTP layers take the place of others on the last stage, as far as it has room.
    """
    dealt = max(n for n in range(mtp_layers + 1) if (layers + n) // stages >= n)
    each, spare = divmod(layers + dealt, stages)
    split = [2 * each] * stages
    for stage in [*range(1, stages - 1), 0][:spare]:
        split[stage] += 2
    split[0] += 1
    split[-1] += 1 + mtp_layers - 2 * dealt
    return tuple(split)


def usual_split(source: CostSource, stages: int) -> Split:
    """The split that is used where none is given."""
    layers, mtp_layers = source.settings.layers, source.settings.mtp_units
    if source.prefers_whole_layers and stages <= layers + 2:
        return even_layers(layers, stages, mtp_layers)
    *others, last = even_split(layers, stages)
    return *others, last + mtp_layers


def given_split(settings: Settings) -> Split | None:
    """The one that the settings give, as a split or as a layout."""
    if settings.split or not (settings.layout and settings.has_model_or_gpu):
        return settings.split
    return split_of_layout(settings.layout, settings.layers, settings.mtp_units)


def split_of(source: CostSource, stages: int, *, may_be_empty: bool = False) -> Split:
    """The settings' split, checked, or else the usual one, whose stages may be allowed no units."""
    settings = source.settings
    split, layers = given_split(settings), settings.layers
    name = "split" if settings.split else "layout"
    if split is None:
        if not may_be_empty and stages > _most_stages(source):
            raise SettingError(
                "layers",
                f"{counted(layers, 'layer')} can be cut into at most {2 * layers} stages, and "
                f"this pipeline has {stages}: use {(stages + 1) // 2} layers, or lower P or v.",
            )
        return usual_split(source, stages)
    if len(split) != stages:
        raise SettingError(
            name,
            f"{name} lists {counted(len(split), 'stage')}, but the pipeline has {stages}. "
            "Leave it blank for an even one.",
        )
    if sum(split) != settings.units:
        parts = ["the embedding", f"{2 * layers} half-blocks", "the head"]
        if settings.mtp_units:
            parts.insert(-1, counted(settings.mtp_units, "MTP layer"))
        raise SettingError(
            "split",
            f"split places {sum(split)} units, but the model has {settings.units}: "
            f"{listed(parts, 'and')}.",
        )
    return split


def _most_stages(source: CostSource) -> int:
    """Cut between layers, the embedding and the head may have stages of their own."""
    layers = source.settings.layers
    return max(2 * layers, layers + 2) if source.prefers_whole_layers else 2 * layers
