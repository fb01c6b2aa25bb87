"""Models: fitting and training them, and predicting from a saved one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dither._internal import release as spine
from dither._internal.accounting import Amount, Loss
from dither._internal.errors import needing
from dither._internal.files.foreign import origin_of
from dither._internal.project.arguments import During, Names, PathLike, Source, column_names
from dither._internal.project.planned import Plan
from dither._internal.relational import Warehouse
from dither._internal.release import Answer, Tables
from dither._internal.release.saved import read_model
from dither._internal.spec import find_name

if TYPE_CHECKING:
    from dither._internal.project.project import Project

_PER_UNIT = 8  # rows of a unit in one step of training


def fit(
    project: "Project",
    table: str,
    target: str,
    *,
    model: str = "auto",
    columns: Names = (),
    drop: Names = (),
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan a `linear`, `logistic` or `naive-bayes` model of one column, from the others."""
    from dither._internal.learn.classical.request import plan_fit

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        spec = warehouse.spec
        return plan_fit(
            spec, table, target, offered, model, column_names(columns, spec), column_names(drop, spec)
        )

    return project._bind(plan, epsilon, rho, delta, during)


def train(
    project: "Project",
    table: str,
    target: str,
    model: Any,
    *,
    method: str = "sgd",
    columns: Names = (),
    drop: Names = (),
    loss: Callable[..., Any] | None = None,
    optimizer: Callable[..., Any] | None = None,
    epochs: float = 10,
    batch: int | None = None,
    clip: float = 1,
    per_unit: int | None = None,
    local_steps: int = 4,
    local_rate: float = 0.1,
    device: Any = "cpu",
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan to train a copy of a PyTorch model by `sgd`, `fedavg` or `ftrl`. The release has it as `to_torch()`."""
    with needing("learn", "Training"):
        from dither._internal.learn.recipe import Recipe
        from dither._internal.learn.request import METHODS, plan_training

    def plan(warehouse: Warehouse, offered: Loss) -> spine.Plan:
        spec = warehouse.spec
        recipe = Recipe(
            method=find_name(method, METHODS, "method of training called"),
            loss=loss,
            optimizer=optimizer,
            epochs=epochs,
            batch=batch,
            clip=clip,
            per_unit=(1 if spec.row_unit else _PER_UNIT) if per_unit is None else per_unit,
            local_steps=local_steps,
            local_rate=local_rate,
            device=device,
        )
        used, dropped = column_names(columns, spec), column_names(drop, spec)
        return plan_training(spec, table, model, target, used, dropped, offered, recipe)

    return project._bind(plan, epsilon, rho, delta, during)


def predict(model: PathLike, rows: Source, *, notify: spine.Notify = spine.log_diagnostic) -> Tables:
    """A saved model's prediction for each row, in order. Those are only as private as the rows."""
    from dither._internal.learn.classical.predicting import rows_for
    from dither._internal.learn.classical.saved import SavedFit

    saved = SavedFit.of(read_model(model), str(model))
    table = saved.predictions(rows_for(saved, origin_of(rows, "rows"), notify))
    return Tables({"predictions": Answer(table, table.names)})
