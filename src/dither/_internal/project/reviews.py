"""Reviewing a project, or a deployment that a file or the registry describes."""

from collections.abc import Sequence
from pathlib import Path

from dither._internal.advice.deployment_files import read_deployment
from dither._internal.advice.registry import shipped
from dither._internal.advice.review import Review, review_deployment
from dither._internal.errors import InputError
from dither._internal.project.project import open
from dither._internal.spec import PROJECT_FILE, PathLike, listed


def check(
    target: PathLike = ".", *, policy: PathLike | None = None, ignore: Sequence[str] = (), data: bool = True
) -> Review:
    """Review a project's folder, a deployment's TOML or YAML file, or an id in the registry.

    A project's declarations are compared with its raw files unless `data` is false. That review is not private.
    """
    path = Path(target).expanduser()
    if path.is_dir() or path.name == PROJECT_FILE:
        if policy is not None:
            raise InputError(
                f'A project names its own policy, as policy = "FILE" under [budget] in {PROJECT_FILE}.'
            )
        return open(path if path.is_dir() else path.parent).check(ignore=ignore, data=data)
    records = [] if path.exists() else [record for record in shipped() if record.id == str(target)]
    rules = None if policy is None else Path(policy).expanduser()
    return review_deployment(
        records[0] if records else read_deployment(path), path.name, rules, listed(ignore)
    )
