"""Loading the functions that an audit names as FILE.py:FUNCTION."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from dither._internal.errors import DitherError, InputError, suggest

FUNCTION = "FILE.py:FUNCTION"


@contextmanager
def blaming(source: str) -> Iterator[None]:
    try:
        yield
    except DitherError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Running {source} raised {type(error).__name__}: {error}. Correct that first."
        ) from None


def load(reference: str) -> Callable[..., Any]:
    """A function from a file, which runs once as a module that can import its neighbours."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().resolve()
    key = f"audited {path}"
    spec = spec_from_file_location(key, path)
    if path.suffix != ".py" or not name or spec is None or spec.loader is None:
        raise InputError(f"Name a function as {FUNCTION}, such as noise.py:count, not {reference!r}.")
    if not path.is_file():
        raise InputError(f"{file} does not exist. Check the path.")
    if key not in sys.modules:
        sys.path.append(str(path.parent))
        sys.modules[key] = module_from_spec(spec)
        with blaming(file):
            spec.loader.exec_module(sys.modules[key])
    functions: dict[str, Callable[..., Any]] = {
        n: f for n, f in vars(sys.modules[key]).items() if callable(f)
    }
    if name not in functions:
        raise InputError(f"{file} has no function {name!r}. {suggest(name, functions) if functions else ''}")
    return functions[name]
