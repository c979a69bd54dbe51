"""The built-in transformer's units, from its shape alone: their sizes, and the work in each."""

from typing import NamedTuple

from pipetui.costs.workload import Unit

FLOAT_BYTES = 4
_TOKEN_BYTES = 8
RUNTIMES = STOCK, TUNED = "stock", "tuned"
NONE, SELECTIVE, FULL = "none", "selective", "full"
EMBEDDING, ATTENTION, MLP, HEAD = range(4)


class Model(NamedTuple):
    """The model, its batch, and how it is run. `sequences` are in one microbatch."""

    layers: int
    width: int
    heads: int
    vocabulary: int
    sequence_length: int
    sequences: int
    microbatches: int
    runtime: str
    recompute: str

    @property
    def kinds(self) -> list[int]:
        """Each unit's kind, in order."""
        return [EMBEDDING, *[ATTENTION, MLP] * self.layers, HEAD]

    def recomputes(self, kind: int) -> bool:
        return self.recompute == FULL and kind in (ATTENTION, MLP)


class Work(NamedTuple):
    """Amounts that a unit's time for one microbatch is a weighted sum of.

    The first three cost the same at any width.
    """

    stages: float = 0
    half_blocks: float = 0
    output_layers: float = 0
    activations: float = 0
    weights: float = 0
    multiplies: float = 0
    gelus: float = 0
    queries: float = 0
    scores: float = 0
    score_multiplies: float = 0
    logits: float = 0
    table: float = 0


def work_in(model: Model, kind: int) -> Work:
    width, vocabulary, length = model.width, model.vocabulary, model.sequence_length
    tokens = model.sequences * length
    if kind == EMBEDDING:
        return Work(activations=tokens * width, table=vocabulary * width)
    weights = width * {ATTENTION: 4 * width, MLP: 8 * width, HEAD: vocabulary}[kind]
    work = Work(
        half_blocks=kind != HEAD,
        output_layers=kind == HEAD,
        weights=weights,
        multiplies=tokens * weights,
    )
    if kind == ATTENTION:
        pairs = tokens * length
        return work._replace(
            activations=6 * tokens * width,
            queries=tokens * model.heads,
            scores=pairs * model.heads,
            score_multiplies=pairs * width,
        )
    if kind == MLP:
        return work._replace(activations=6 * tokens * width, gelus=4 * tokens * width)
    return work._replace(activations=2 * tokens * width, logits=tokens * vocabulary)


def sizes_of(model: Model, kind: int) -> Unit:
    """A unit with no times. What it holds is what autograd, or a deferral, saves."""
    width, vocabulary = model.width, model.vocabulary
    tokens = model.sequences * model.sequence_length
    # In floats for each token. A norm keeps its input, its mean and its deviation.
    norm = width + 2
    if kind == EMBEDDING:
        parameters, held, deferred = (vocabulary + model.sequence_length) * width, 0, 0
    elif kind == ATTENTION:
        # Fused attention keeps its inputs, its output and one number per head, and no scores.
        parameters, held, deferred = (
            4 * width**2 + 6 * width,
            norm + 5 * width + model.heads,
            6 * width,
        )
    elif kind == MLP:
        parameters, held, deferred = 8 * width**2 + 7 * width, norm + 9 * width, 10 * width
    else:
        parameters = (width + 1) * vocabulary + 2 * width
        held, deferred = norm + width + vocabulary, width + vocabulary
    if model.recomputes(kind):
        held = width
    # torch's own I keeps everything but the loss's share, and a deferral what its Ws need.
    halved = deferred if model.runtime == TUNED else held - vocabulary * (kind == HEAD)
    # Microbatches are views of the step's one batch of tokens, or of targets.
    batch = _TOKEN_BYTES * tokens * model.microbatches
    size = FLOAT_BYTES * tokens
    return Unit(
        held=size * held,
        parameters=parameters,
        output=size * width,
        growth=size * (halved - held),
        shared=batch if kind in (EMBEDDING, HEAD) else 0,
    )
