"""The user's state folder, where witnesses are kept. It lies outside every project."""

import logging
import os
import sqlite3
from functools import cache
from pathlib import Path

from platformdirs import user_state_path

FAULTS = (OSError, RuntimeError, sqlite3.Error)  # RuntimeError if the user has no home at all


def state_folder() -> Path:
    """XDG_STATE_HOME chooses it on every system."""
    if (chosen := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():
        return chosen / "dither"
    return user_state_path("dither", appauthor=False).absolute()


@cache
def warn_unwitnessed(reason: str) -> None:
    logging.getLogger("dither").warning(
        "Cannot write to your state folder (%s), so an old copy of a budget would go unnoticed. Set XDG_STATE_HOME "
        "to a folder that lasts.",
        reason,
    )
