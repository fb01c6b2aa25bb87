"""What `dither.toml` may say about where private tables are processed."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, field_validator

from dither._internal.spec.section import Section


class EngineSpec(Section):
    name: Literal["duckdb", "spark"] = "duckdb"
    master: str | None = Field(default=None, min_length=1)  # this and the settings are for starting Spark
    settings: dict[str, str] = Field(default_factory=dict)

    @field_validator("settings", mode="before")
    @classmethod
    def _flat(cls, settings: Any) -> Any:
        """TOML reads an unquoted `spark.executor.memory` as three nested tables."""
        return dict(_leaves(settings)) if isinstance(settings, dict) else settings


def _leaves(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, bool):
            yield prefix + key, str(value).lower()
        else:
            yield prefix + key, value if isinstance(value, list) else str(value)
