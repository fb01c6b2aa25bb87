"""Models: fitting and training them, and predicting from a saved one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dither.accounting import Amount
from dither.errors import needing
from dither.files.foreign import origin_of
from dither.project.planned import Plan
from dither.project.tables import During, PathLike, Source, listed
from dither.release import Answer, Tables
from dither.release.saved import read_model
from dither.spec import find_name

if TYPE_CHECKING:
    from dither.project.project import Project


def fit(
    self: "Project",
    table: str,
    target: str,
    *,
    model: str = "auto",
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    epsilon: Amount | None = None,
    rho: Amount | None = None,
    delta: Amount | None = None,
    during: During = None,
) -> Plan:
    """Plan a `linear`, `logistic` or `naive-bayes` model of one column, from the others."""
    from dither.learn.classical.plan import plan_fit

    spec = self._gate(during).warehouse.spec
    offered = spec.budget.loss.portion(epsilon, rho, delta)
    plan = plan_fit(spec, table, target, offered, model, listed(columns), listed(drop))
    return Plan(plan, spec, partial(self._gate, during))


def train(
    self: "Project",
    table: str,
    target: str,
    model: Any,
    *,
    method: str = "sgd",
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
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
        from dither.learn.request import METHODS, plan_training
        from dither.learn.training import Recipe

    spec = self._gate(during).warehouse.spec
    method = find_name(method, METHODS, "method of training called")
    per_unit = per_unit if per_unit is not None else 1 if spec.row_unit else 8
    recipe = Recipe(method, loss, optimizer, epochs, batch, clip, per_unit, local_steps, local_rate, device)
    offered = spec.budget.loss.portion(epsilon, rho, delta)
    plan = plan_training(spec, table, model, target, listed(columns), listed(drop), offered, recipe)
    return Plan(plan, spec, partial(self._gate, during))


def predict(model: PathLike, rows: Source) -> Tables:
    """A saved model's prediction for each row, in order. Those are only as private as the rows."""
    from dither.learn.classical.predicting import rows_for
    from dither.learn.classical.saved import SavedFit

    saved = SavedFit.of(read_model(model), str(model))
    table = saved.predictions(rows_for(saved, origin_of(rows, "rows")))
    return Tables({"predictions": Answer(table, table.names)})
