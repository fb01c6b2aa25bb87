"""Names, options and routes are kept for good, so none may go, and none may appear by accident."""

import pkgutil
from importlib import import_module

import pytest
from surface import MODULES, snapshot, surface

import dither


def test_nothing_public_is_lost():
    assert not sorted(snapshot() - surface()), "Programs may rely on these. Put them back."


def test_nothing_becomes_public_by_accident():
    assert not sorted(surface() - snapshot()), "Make these private, or run: python tests/surface.py"


def test_only_the_public_modules_lack_an_underscore():
    found = {
        f"dither.{module.name}" for module in pkgutil.iter_modules(dither.__path__) if module.name[0] != "_"
    }
    assert found == {*MODULES[1:], "dither.experimental"}


@pytest.mark.parametrize("name", [*MODULES, "dither.experimental"])
def test_a_public_module_shows_only_its_names(name):
    module = import_module(name)
    assert [each for each in dir(module) if each[0] != "_"] == sorted(module.__all__)
