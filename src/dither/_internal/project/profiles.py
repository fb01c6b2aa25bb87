"""What earlier profiles released, for later plans to use for free."""

from dither._internal.errors import InputError
from dither._internal.query import Profile
from dither._internal.release import Gate
from dither._internal.spec import Days


def known_profiles(gate: Gate) -> dict[str, Profile]:
    """Of each table's current version, over days that include those to be read."""
    profiles: dict[str, Profile] = {}
    tables, account = gate.warehouse.spec.tables, gate.account()
    for number, label in account.labels.items():
        name = label["tables"][0]
        if label["kind"] != "profile" or not label["private"] or name not in tables:
            continue
        if share := _share(account.charges[number - 1].claim.days, gate):
            try:
                released = gate.recall(number)._table(None, intervals=False)
            except InputError:  # a lost profile costs some accuracy, and should not stop the project
                continue
            profiles.setdefault(name, Profile()).learn(released, str(tables[name].version or ""), share)
    return {name: profile for name, profile in profiles.items() if profile.units}


def _share(profiled: Days | None, gate: Gate) -> float:
    """How much of the profiled time one measurement reads, or 0 if it reads any other."""
    wanted, period = gate.warehouse.days, gate.warehouse.spec.unit.period
    if not profiled:
        return 1
    if not wanted or wanted.first < profiled.first or wanted.last > profiled.last:
        return 0
    runs = len(wanted.numbers(period)) if gate.each and period else 1
    return len(wanted.numbers("day")) / runs / len(profiled.numbers("day"))
