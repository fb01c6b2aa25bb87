"""One client of one collection."""

from pathlib import Path
from typing import Any

from dither._internal.errors import InputError
from dither._internal.kinds.collect.collection import Collection, PathLike
from dither._internal.kinds.collect.trusted import state
from dither._internal.kinds.collect.trusted.reports import send
from dither._internal.spec import show


class Client:
    """Turns values into reports, within the collection's cap. Any number of processes may share one `state`."""

    def __init__(self, collection: Collection | PathLike, state: PathLike) -> None:
        self.collection = collection if isinstance(collection, Collection) else Collection.read(collection)
        self._state = Path(state).expanduser().absolute()

    def encode(self, value: object) -> str:
        """One line for the server. At the cap this raises BudgetError, whatever the value.

        To try a failed delivery again, send the same line: a new one would be charged again.
        """
        if self.collection.trust == "two-aggregator":
            raise InputError("No server may see a whole report of this collection. Use split(value).")
        return self._send(value)[0]

    def split(self, value: object) -> tuple[str, str]:
        """One line for aggregator A and one for B, which must never see each other's."""
        if self.collection.trust != "two-aggregator":
            raise InputError("This collection has no aggregators. Use encode(value).")
        first, second = self._send(value)
        return first, second

    def _send(self, value: object) -> list[str]:
        (lines,) = send(self.collection, self._state, None, "client", [value]).blocks
        return [line.decode().rstrip() for line in lines]

    def status(self) -> dict[str, Any]:
        """What has been spent, with nobody trusted; for a state of many clients, by the one that spent most.

        It tells how many different values there were, so it is not private.
        """
        collection = self.collection
        accounts = state.read(self._state, collection).values()
        spent = {(account.sent, len(account.answers)) for account in accounts} or {(0, 0)}
        return {
            "collection": collection.id,
            "sent": max(sent for sent, _ in spent),
            "reports": collection.reports,
            "remembered": max(answers for _, answers in spent),
            "remember": collection.remember,
            "epsilon": float(show(max(collection._loss(*each) for each in spent), digits=12)),
            "cap": float(show(collection._cap, digits=12)),
        }

    def __repr__(self) -> str:
        """It leaves the state unread, since that is not private and a repr can end up in a log."""
        return f"<Client of {self.collection.name!r} ({self.collection.id}), with its state in {self._state}>"
