import pytest


@pytest.fixture
def quick_scores(monkeypatch):
    """No finding rests on these two scores, which take most of the time."""
    monkeypatch.setattr("dither._internal.evaluate.utility._STEPS", 1)
    monkeypatch.setattr("dither._internal.evaluate.utility._MAX_TRIPLES", 10)
