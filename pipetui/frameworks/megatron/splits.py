"""Every way in which Megatron's flags deal layers to stages, as a layout."""

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import counted
from pipetui.frameworks.megatron.layout import layout_of_split
from pipetui.settings.layout import split_of_layout, virtual_stages_of
from pipetui.settings.model import FIELDS

RANKS = "--pipeline-model-parallel-size"
LAYOUT = "--pipeline-model-parallel-layout"
STAGES_PER_RANK = "--num-virtual-stages-per-pipeline-rank"
LAYERS_PER_STAGE = "--num-layers-per-virtual-pipeline-stage"
_FIRST, _LAST = "--decoder-first-pipeline-num-layers", "--decoder-last-pipeline-num-layers"
_EMBEDDING = "--account-for-embedding-in-pipeline-split"
_LOSS = "--account-for-loss-in-pipeline-split"
SPLIT_SWITCHES = (_EMBEDDING, _LOSS)
SPLIT_FLAGS = (LAYOUT, STAGES_PER_RANK, LAYERS_PER_STAGE, _FIRST, _LAST, *SPLIT_SWITCHES)
_EXCLUDED_BY = {
    LAYOUT: SPLIT_FLAGS[1:],
    LAYERS_PER_STAGE: (STAGES_PER_RANK, _FIRST, _LAST),
    _EMBEDDING: (_FIRST, _LAST),
    _LOSS: (_FIRST, _LAST),
}


def read_layout(flags: CommandLine) -> str:
    """Raises InputError where Megatron would."""
    for flag, others in _EXCLUDED_BY.items():
        if flag in flags and (other := next(filter(flags.__contains__, others), None)):
            raise InputError(f"Megatron does not take {flag} with {other}.")
    processes = FIELDS["processes"].parse(flags.count(RANKS, 1))
    layers = FIELDS["layers"].parse(flags.count("--num-layers"))
    mtp_layers = FIELDS["mtp_layers"].parse(flags.count("--mtp-num-layers", least=0))
    if LAYOUT in flags:
        # An unquoted variable keeps the quotes that it was given.
        layout = FIELDS["layout"].parse(flags.text(LAYOUT).strip("\"'"))
        virtual_stages_of(layout, processes)
        split = split_of_layout(layout, layers, mtp_layers)
    else:
        units = [2 * count for count in _layers_by_stage(flags, processes, layers)]
        units[0] += 1
        units[-1] += 1 + mtp_layers
        split = tuple(units)
    return layout_of_split(split, layers)


def _layers_by_stage(flags: CommandLine, processes: int, layers: int) -> list[int]:
    shares = _shares(flags, processes, layers + (_EMBEDDING in flags) + (_LOSS in flags))
    virtual_stages = flags.count(STAGES_PER_RANK, 1)
    if each := flags.count(LAYERS_PER_STAGE):
        virtual_stages = _quotient(shares[0], each, f"stages of {each}, by {LAYERS_PER_STAGE}")
    words = f"{virtual_stages} stages, by {STAGES_PER_RANK}"
    counts = [_quotient(share, virtual_stages, words) for share in shares] * virtual_stages
    counts[0] -= _EMBEDDING in flags
    counts[-1] -= _LOSS in flags
    return counts


def _shares(flags: CommandLine, processes: int, layers: int) -> list[int]:
    """Each rank's layers, over all of its stages."""
    first, last = ([flags.count(flag)] if flag in flags else [] for flag in (_FIRST, _LAST))
    others, rest = processes - len(first + last), layers - sum(first + last)
    if others < 0 or rest < 0 or bool(others) != bool(rest):
        raise InputError(
            f"{_FIRST} and {_LAST} leave {counted(rest, 'layer')} for {counted(others, 'rank')}."
        )
    middle = others and _quotient(rest, others, f"{others} ranks, by {RANKS}")
    return [*first, *[middle] * others, *last]


def _quotient(layers: int, divisor: int, words: str) -> int:
    if layers % divisor:
        raise InputError(f"Megatron cannot divide {counted(layers, 'layer')} into {words}.")
    return layers // divisor
