"""Naming a request by a hash. Ledgers keep these names, so what goes into one must never change."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from dither._internal.spec import ProjectSpec


def declarations(spec: ProjectSpec, names: Iterable[str], without: set[str]) -> dict[str, Any]:
    """What the project file says of these tables, and of those through which they reach their unit.

    Keys are left out. They change no table's rows, so a plan that uses them has them in its own identity.
    """
    without = without | {"key", "references"}
    return {
        table: spec.tables[table].model_dump(mode="json", exclude=without, exclude_defaults=True)
        for name in names
        for table in spec.lineage(name)
    }


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
