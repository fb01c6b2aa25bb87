"""What the releases that an analyst may see say of the tables."""

from contextlib import suppress

from dither._internal.core.gate.answer_store import AnswerStore
from dither._internal.core.ledger import Account
from dither._internal.errors import InputError
from dither._internal.kinds.query.profiles import Profile
from dither._internal.spec import ProjectSpec


def given_profiles(
    spec: ProjectSpec, account: Account, analyst: str, answers: AnswerStore
) -> dict[str, Profile]:
    """By table. One that has none has an empty profile."""
    profiles = {name: Profile() for name in spec.tables}
    for charge in account.releases_of(analyst):
        if charge.kind == "profile" and (name := account.labels[charge.release]["tables"][0]) in profiles:
            with suppress(InputError):  # a lost profile should not hide the tables
                released = answers.load(charge)[0]["profile"].table(False)
                profiles[name].learn(released, str(spec.tables[name].version or ""))
    return profiles
