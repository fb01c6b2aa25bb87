"""Checking a request to train a PyTorch model, and turning it into a plan from public facts."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from dither._internal.core.accounting.training import one_step_multiplier
from dither._internal.core.mechanisms import banded_sums, sampled_sums
from dither._internal.core.ownership import Catalog
from dither._internal.core.release import Accuracy, Options, Plan
from dither._internal.dpsgd.trusted.examples import Examples
from dither._internal.dpsgd.trusted.inputs import Inputs
from dither._internal.errors import needing
from dither._internal.spec import Names, find_name, rough
from dither._internal.spec.model_columns import chosen_columns

_PER_UNIT = 8  # rows of a unit in one step of training
METHODS = {"sgd": "DP-SGD", "fedavg": "DP-FedAvg", "ftrl": "DP-FTRL"}


@dataclass(frozen=True)
class TrainOptions(Options):
    """Plan to train a copy of a PyTorch model by `sgd`, `fedavg` or `ftrl`. The release has it as `to_torch()`."""

    table: str
    target: str
    model: Any
    _: KW_ONLY
    method: str = "sgd"
    columns: Names = ()
    drop: Names = ()
    loss: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None
    epochs: float = 10
    batch: int | None = None
    clip: float = 1
    per_unit: int | None = None
    local_steps: int = 4
    local_rate: float = 0.1
    device: Any = "cpu"

    def plan(self, catalog: Catalog) -> Plan:
        with needing("learn", "Training"):  # PyTorch is slow to import
            from dither._internal.kinds.train.plan import WEIGHTS, TrainPlan
            from dither._internal.kinds.train.preflight import check_recipe, preflight_checked
            from dither._internal.kinds.train.trusted.recipe import Recipe
        spec, offered = catalog.spec, self.offered(catalog.spec)
        settings = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        settings["method"] = find_name(self.method, METHODS, "method of training called")
        if self.per_unit is None:
            settings["per_unit"] = 1 if spec.row_unit else _PER_UNIT
        recipe = Recipe(**settings)
        name, target, features = chosen_columns(spec, self.table, self.target, self.columns, self.drop)
        inputs = Inputs.of(name, spec.tables[name], features, target)
        sampled_sums.require_delta(offered)
        check_recipe(recipe)
        recipe, module = preflight_checked(self.model, inputs, recipe)
        population, expected = spec.unit.population, []
        if population and recipe.method != "ftrl":
            sampling = sampled_sums.Sampling(population, *recipe.schedule(population))
            words = f"Each of {sampling.steps:,} steps has noise of {sampling.multiplier(offered):.3g} times the clip."
            expected = [Accuracy(column=WEIGHTS, margin=None, description=words)]
        return TrainPlan(
            request=f"{METHODS[recipe.method]} model of {target} in {name}, from {', '.join(features)}",
            identity=None,
            reusable=False,
            restarts=not recipe.shows_weights(module, Examples.of(inputs.blanks())),
            cost=offered,
            reads={name: [*features, target]},
            names=[WEIGHTS],
            accuracy=expected,
            mechanisms=[banded_sums.NAME if recipe.method == "ftrl" else sampled_sums.NAME],
            notes=[
                "The model's design, first weights and settings are not protected, so they must not come from the rows."
            ],
            units_needed=int(rough(50 * one_step_multiplier(offered), 1)),
            hopeless_share=0.5,
            module=module,
            inputs=inputs,
            recipe=recipe,
            population=population,
        )
