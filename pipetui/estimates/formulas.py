"""An estimate's costs: each unit's times and bytes on one of a setup's GPUs, put together."""

from pipetui.costs.gpus.constants import FITTED, Constants
from pipetui.costs.gpus.links import Links, Transfer
from pipetui.costs.models.architecture import ModelUnit
from pipetui.costs.stages import OptimizerTime
from pipetui.costs.units import Unit, UnitCosts
from pipetui.estimates.footprints import footprint_of
from pipetui.estimates.placed_costs import PlacedCosts
from pipetui.estimates.setup import Setup
from pipetui.estimates.shares import Share, keeping_of
from pipetui.estimates.times import Overheads, Timing
from pipetui.timeline.model import ESTIMATED


def gpu_costs(setup: Setup, constants: Constants = FITTED) -> UnitCosts:
    formulas, model = Formulas(setup, constants), setup.architecture
    links = Links(setup.gpu, setup.degrees, constants)
    own = {unit: formulas.unit(unit) for unit in model.unit_counts}
    units = tuple(own[unit] for unit in model.units)
    work = sum(n * (own[x].forward + own[x].backward) for x, n in model.unit_counts.items())
    parameters = sum(n * own[x].footprint.parameters for x, n in model.unit_counts.items())
    costs = UnitCosts(
        units,
        has_own_backward=False,
        overhead=constants.latency + units[0].footprint.output / links.hand_off_speed,
        optimizer=OptimizerTime(per_parameter=formulas.step_end(work) / parameters),
        copy_exchange=formulas.copy_exchange() / parameters,
        pair_share=formulas.pair_share(work),
        has_receive_buffers=setup.trainer.has_receive_buffers,
        in_seconds=True,
        usable_bytes=setup.usable_bytes,
        label=ESTIMATED,
        description=f"estimated for {setup.gpu.name}",
    )
    if not (setup.leading_layers or setup.may_gather_again):
        return costs
    return PlacedCosts.of(costs, model.units, formulas.unit, setup)


class Formulas:
    """The costs of a setup's units, and what its step adds to them."""

    def __init__(self, setup: Setup, constants: Constants) -> None:
        self._setup, self._constants = setup, constants
        self._links = Links(setup.gpu, setup.degrees, constants)
        self._counts = setup.architecture.unit_counts
        self._shares: dict[tuple[ModelUnit, bool], tuple[Share, Timing]] = {}

    def unit(self, unit: ModelUnit, is_leading: bool = False, virtual_stages: int = 1) -> Unit:
        share, timing = self._of(unit, is_leading)
        (forward, inputs, weights), _ = timing.actions(virtual_stages, self._hidden)
        return Unit(forward, inputs, weights, inputs + weights, footprint_of(share, virtual_stages))

    def overheads(self, unit: ModelUnit, is_leading: bool, virtual_stages: int) -> Overheads:
        return self._of(unit, is_leading)[1].actions(virtual_stages, self._hidden)[1]

    @property
    def _hidden(self) -> float:
        """Without a pipeline, each backward but the last runs beside the next forward."""
        setup = self._setup
        is_hiding = setup.overlaps_expert_parallel and setup.degrees.pipeline == 1
        return 1 - 1 / setup.settings.microbatches if is_hiding else 0.0

    def pair_share(self, work: float) -> float:
        """A forward and a backward that hide each other's traffic, over their `work` apart."""
        if not self._setup.overlaps_expert_parallel or self._setup.degrees.pipeline == 1:
            return 1.0
        hidden = sum(
            count * sum(self._of(unit)[1].actions(1, hidden=1.0)[0])
            for unit, count in self._counts.items()
        )
        return min(1.0, hidden / work)

    def step_end(self, work: float) -> float:
        """The replicas' exchange and Adam's step, for the whole model."""
        setup, exchange, stepping = self._setup, Transfer(), self.stepping_time()
        for unit, count in self._counts.items():
            exchange = exchange.plus(self._of(unit)[1].exchange().times(count))
        if not setup.overlaps_data_parallel:
            return exchange.alone + stepping
        # The exchange can hide behind a step's first forwards and its last backwards: P of each.
        return self._links.exposed(exchange, work * setup.degrees.pipeline) + stepping

    def stepping_time(self) -> float:
        return sum(
            count * self._of(unit)[1].stepping_time() for unit, count in self._counts.items()
        )

    def copy_exchange(self) -> float:
        """In a two-way pipeline, a stage's two copies send each other their shares of gradients."""
        setup = self._setup
        parameters = sum(
            count * self._of(unit)[0].parameters_kept(setup.sharding.optimizer_state)
            for unit, count in self._counts.items()
        )
        return setup.formats.gradient * parameters / self._links.hand_off_speed

    def _of(self, unit: ModelUnit, is_leading: bool = False) -> tuple[Share, Timing]:
        if (key := (unit, is_leading)) not in self._shares:
            setup = self._setup
            share = Share(setup, unit, keeping_of(setup, unit, is_leading=is_leading))
            self._shares[key] = share, Timing(share, self._constants)
        return self._shares[key]
