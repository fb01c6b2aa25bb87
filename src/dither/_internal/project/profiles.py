"""What earlier profiles released, for later plans to use for free while it is still true."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dither._internal.core.gate.gate import Gate
from dither._internal.core.ledger import Charge
from dither._internal.errors import InputError
from dither._internal.kinds.query.profiles import Profile
from dither._internal.notes import Notify
from dither._internal.spec import Days


class Profiles(Mapping[str, Profile]):
    """By table: those of its present rows, over days that include the ones to be read.

    A table's are looked for when they are first asked for, as that may take a pass over it.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate, self._account = gate, gate.account()
        self._found: dict[str, Profile] = {}
        self._used: list[tuple[str, Charge]] = []
        self._outdated: dict[str, str] = {}  # what to tell the steward, by table

    def __getitem__(self, table: str) -> Profile:
        if table not in self._found:
            self._found[table] = self._learn(table)
        if not self._found[table].units:
            raise KeyError(table)
        return self._found[table]

    def __iter__(self) -> Iterator[str]:
        return (table for table in self._gate.warehouse.spec.tables if table in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def confirm(self, notify: Notify) -> None:
        """Call this before a plan that was made with these is charged."""
        for table, charge in self._used:
            if changed := self._change(table, charge):
                raise InputError(f"This plan uses a profile, but {changed}. Make the plan again.")
        for table, text in self._outdated.items():
            if table not in self:
                notify(text, False)

    def _learn(self, table: str) -> Profile:
        profile, gate = Profile(), self._gate
        for number, label in self._account.labels.items():
            if (label["kind"], label["tables"][0], label["private"]) != ("profile", table, True):
                continue
            charge = self._account.charges[number - 1]
            if not (share := _share(charge.claim.days, gate)):
                continue
            try:
                released = gate.recall(number)._table(None, intervals=False)
            except InputError:  # a lost profile costs some accuracy, and should not stop the project
                continue
            if changed := self._change(table, charge):
                self._outdated[table] = (
                    f"The profile in release {number} is not used, as {changed}. To buy another, run "
                    f"`dither profile {table} --fresh`."
                )
            else:
                profile.learn(released, str(gate.warehouse.spec.tables[table].version or ""), share)
                self._used.append((table, charge))
        return profile

    def _change(self, table: str, charge: Charge) -> str | None:
        then = replace(self._gate, warehouse=replace(self._gate.warehouse, days=charge.claim.days))
        return then.change_since(charge, [table])


def _share(profiled: Days | None, gate: Gate) -> float:
    """How much of the profiled time one measurement reads, or 0 if it reads any other."""
    wanted, period = gate.warehouse.days, gate.warehouse.spec.unit.period
    if not profiled:
        return 1
    if not wanted or wanted.first < profiled.first or wanted.last > profiled.last:
        return 0
    runs = len(wanted.numbers(period)) if gate.each and period else 1
    return len(wanted.numbers("day")) / runs / len(profiled.numbers("day"))
