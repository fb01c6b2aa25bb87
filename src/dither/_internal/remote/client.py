"""A project that someone else serves, with the calls of a local one."""

import os
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from dither._internal.atomic import check_writable
from dither._internal.core.release import Facts, Label, Release
from dither._internal.errors import InputError, ServiceError
from dither._internal.files import printable
from dither._internal.kinds.attribution.match_plan import MatchOptions
from dither._internal.kinds.query.request import QueryOptions
from dither._internal.project.labels import LABEL_FORMS, save_label
from dither._internal.project.planners import method_of
from dither._internal.remote.forecasts import ExpectedAccuracy
from dither._internal.remote.messages import Books, Budget, History, Planned, Released, Schema
from dither._internal.remote.transport import Transport
from dither._internal.report.ledger import loss_of
from dither._internal.spec import Amount, Days, During, Loss, PathLike, show

Message = TypeVar("Message", bound=Facts)


def connect(url: str, token: str | None = None, *, timeout: float = 600) -> "RemoteProject":
    """The project that `dither serve` offers at `url`. The token is by default the one in DITHER_TOKEN."""
    token = os.environ.get("DITHER_TOKEN", "") if token is None else token
    project = RemoteProject(Transport(url, token.strip(), timeout))
    project._ask(Budget, "/v1/budget")
    return project


class RemoteProject:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def _query(self, options: QueryOptions) -> "RemotePlan":
        return RemotePlan(self, _request(vars(options)))

    def _match(self, options: MatchOptions) -> "RemotePlan":
        return RemotePlan(self, _request({"kind": "match", **vars(options)}))

    query = method_of(QueryOptions, _query)
    match = method_of(MatchOptions, _match)

    def attribute(
        self,
        impressions: str,
        conversions: str,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
        during: During = None,
        **options: str | Sequence[str] | None,
    ) -> "RemotePlan":
        """Plan a report of the conversions that each group of impressions earned, with a local project's options."""
        request = {"kind": "attribution", "impressions": impressions, "conversions": conversions, **options}
        return RemotePlan(
            self, _request(request | {"epsilon": epsilon, "rho": rho, "delta": delta, "during": during})
        )

    @property
    def schema(self) -> dict[str, dict[str, str]]:
        """Each table's columns and their types."""
        tables = self._ask(Schema, "/v1/schema").tables
        return {table.name: {column.name: column.type for column in table.columns} for table in tables}

    def ledger(self) -> dict[str, Any]:
        """The project's budget, your allowance under `analyst`, and your own releases."""
        page = self._ask(History, "/v1/releases?limit=1000")
        releases = page.releases
        while page.more:
            page = self._ask(History, f"/v1/releases?limit=1000&before={releases[-1].release}")
            releases += page.releases
        budget = self._ask(Budget, "/v1/budget").to_dict()
        return budget | {"releases": [past.to_dict() for past in reversed(releases)]}

    def accuracy(
        self,
        sql: str,
        *,
        margin: float | None = None,
        during: During = None,
        each: bool = False,
        min_audience: int | None = None,
        dialect: str = "duckdb",
        weight: str | None = None,
    ) -> ExpectedAccuracy:
        """A query's expected margins and groups at each cost, and the `least` cost for a margin. It is free."""
        options = QueryOptions(
            sql,
            margin=margin,
            during=during,
            each=each,
            min_audience=min_audience,
            dialect=dialect,
            weight=weight,
        )
        return self._ask(ExpectedAccuracy, "/v1/forecasts", _request(vars(options)))

    def books(self) -> list[dict[str, Any]]:
        """The releases that you can give as `from_release`, with the keys and figures that each has."""
        return [book.to_dict() for book in self._ask(Books, "/v1/books").books]

    def label(self, release: int | None = None) -> Label:
        """A release's label (by default your latest), with the project's total as it stands today."""
        return self._ask(Label, f"/v1/releases/{self._number(release)}/label")

    def write_label(self, path: PathLike, release: int | None = None) -> None:
        """Write a label as a self-contained .html page, as .json, or as .yaml for the OpenDP registry."""
        target = Path(path).expanduser()
        check_writable(target, LABEL_FORMS)
        save_label(self.label(release), target)

    def recall(self, release: int | None = None) -> Release:
        """One of your earlier releases (by default the latest), for free."""
        return self._ask(Released, f"/v1/releases/{self._number(release)}").to_release()

    def __repr__(self) -> str:
        analyst = self._ask(Budget, "/v1/budget").analyst
        left = loss_of(analyst.left.to_dict())
        return f"<Project at {self._transport.url}: {analyst.name} has {left.describe(down=True)} left>"

    def _number(self, release: int | None) -> int:
        if release is not None:
            return int(release)
        for past in self._ask(History, "/v1/releases").releases:
            if past.finished:
                return past.release
        raise InputError("You have released nothing yet. Run a query first.")

    def _ask(self, kind: type[Message], path: str, body: dict[str, Any] | None = None) -> Message:
        try:
            return kind.model_validate_json(self._transport.call(path, body))
        except ValidationError:
            raise ServiceError(
                f"The answer of {self._transport.url} cannot be read. Check the address, or upgrade Dither."
            ) from None


class RemotePlan:
    """What a release would cost and how accurate it should be. Making one spends nothing."""

    cost: Loss
    names: list[str]  # of the tables that the release will have

    def __init__(self, project: RemoteProject, request: dict[str, Any]) -> None:
        self._project, self._request = project, request
        planned = self._planned()
        self.cost, self.names = planned.cost.loss, planned.names
        self._shown: dict[
            bool, tuple[str, str]
        ] = {}  # the cost that was last described, with and without fresh
        if request.get("margin") is not None:  # the price that was shown is the one that is paid
            self._request = request | {"margin": None, self.cost.currency: _written(self.cost.amount)}

    @property
    def label(self) -> Label:
        """The label that the release would have, with expected accuracy."""
        return self._planned().label

    def release(self, *, fresh: bool = False, max_cost: Amount | None = None) -> Release:
        """Charge your allowance and measure. The same request again is answered from the store, unless `fresh`.

        It is refused if it would cost more than `max_cost`: by default what `describe` last said, or else `cost`.
        """
        agreed = self._shown.get(fresh, (str(self.cost.amount), str(self.cost.delta)))
        terms = {"fresh": fresh, "max_cost": agreed if max_cost is None else str(max_cost)}
        return self._project._ask(Released, "/v1/releases", self._request | terms).to_release()

    def trial(self) -> Release:
        """The answer from the synthetic copy that the steward gave you, with the noise of this cost. It is free."""
        return self._project._ask(Released, "/v1/trials", self._request).to_release()

    def describe(self, *, fresh: bool = False) -> str:
        """The planned label, and what releasing would do to your allowance."""
        planned = self._planned(fresh)
        self._shown[fresh] = planned.max_cost
        points = [planned.expected] if planned.expected else []
        lines = [f"Warning: {warning}" for point in points for warning in point.warnings]
        if planned.can_try and planned.max_cost[0] != "0":
            forecast = self._project._ask(ExpectedAccuracy, "/v1/forecasts", self._request)
            lines = [forecast.source, *forecast.points[0].lines()]
        return "\n".join([planned.text(), *map(printable, lines)])

    def __repr__(self) -> str:
        return self.describe()

    def _planned(self, fresh: bool = False) -> Planned:
        return self._project._ask(Planned, "/v1/plans", self._request | {"fresh": fresh})


def _request(options: dict[str, Any]) -> dict[str, Any]:
    """With its amounts and days as text."""
    given = {
        name: _written(options[name]) for name in ("epsilon", "rho", "delta") if options[name] is not None
    }
    return options | given | {"during": options["during"] and str(Days.parse(options["during"]))}


def _written(amount: Amount) -> str:
    return show(amount, down=True, digits=17) if isinstance(amount, Fraction) else str(amount)
