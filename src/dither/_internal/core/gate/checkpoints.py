"""Checkpoints, from which a long release goes on under the charge that it has paid.

Privacy. A checkpoint holds noised values only: every noisy vector so far, and the plan's own state, which is computed
from those and from a count of the steps that it has taken. A resumed run is given those vectors again in place of new
draws, and must pay for them and for the schedule as before. Steps since the checkpoint are drawn anew, which is sound
as nothing of their first draw has left the process. Once a release has a label it never resumes, so a charge gives one
output.
"""

import io
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from dither._internal.atomic import replacing
from dither._internal.core import noise
from dither._internal.core.accounting import Distribution
from dither._internal.core.mechanisms import Bounded, Meter, Output, Private, Step, sampled_sums
from dither._internal.errors import InputError, MeterError, require_format
from dither._internal.spec import Loss

_FORMAT = 1


class ResumingMeter(Meter):
    """Any mechanism other than `add_noise` and `SampledSteps` must be called within `once`."""

    def __init__(self, charge: Loss, source: noise.Source, file: Path) -> None:
        super().__init__(charge, source)
        self._file, self._used, self._once = file, 0, False
        self._journal, self._paid, self.saved = read_checkpoint(file) if file.exists() else ([], [], None)

    def reserve(self, step: Step) -> None:
        terms = f"{step.cost} {step.accuracy * (step.mechanism == sampled_sums.NAME)}".strip()
        if len(self.steps) == len(self._paid):
            self._paid.append(terms)
        elif self._paid[len(self.steps)] != terms:
            raise InputError(
                f"The checkpoint {self._file} is from a version of Dither that shared out the budget otherwise. "
                "Finish the run with that version, or pay for a new one with --fresh."
            )
        super().reserve(step)

    def save(self, state: bytes) -> None:
        content = io.BytesIO()
        np.savez(
            content, *self._journal, format=_FORMAT, paid=self._paid, state=np.frombuffer(state, np.uint8)
        )
        with (
            suppress(InputError),
            replacing(self._file, private=True) as draft,
        ):  # a full disk must not end the run
            draft.write_bytes(content.getvalue())

    def once(self, measure: Callable[[], str]) -> str:
        self._once = True
        try:
            found = np.array(measure())  # on resuming, this new draw is dropped unseen
        finally:
            self._once = False
        return str(self._kept(lambda: found))

    def _kept(self, draw: Callable[[], np.ndarray]) -> np.ndarray:
        if self._used == len(self._journal):
            self._journal.append(draw())
        self._used += 1
        return self._journal[self._used - 1]

    def _draw(self, step: Step, private: Private, sample: Callable[[noise.Source], Output]) -> Output:
        # The toolbox takes `Bounded` too, but its noise does not pass through `_noised`, and so is not kept.
        kept = isinstance(private, Bounded) and step.settings is None
        if not (self._once or kept or step.mechanism == sampled_sums.NAME):
            raise MeterError(f"{step.mechanism} cannot be part of a release that resumes")
        return super()._draw(step, private, sample)

    def _noised(  # type: ignore[override]
        self, source: noise.Source, values: noise.Integers, distribution: Distribution
    ) -> noise.Integers:
        if self._once:
            return Meter._noised(source, values, distribution)
        kept = self._kept(lambda: Meter._noised(source, values, distribution).astype(np.float64))
        if kept.shape != values.shape:
            raise MeterError("the checkpoint is of another plan")
        return kept


def read_checkpoint(file: Path) -> tuple[list[np.ndarray], list[str], bytes]:
    """The noisy vectors, what each mechanism was paid and on which schedule, and the plan's state."""
    try:
        with file.open("rb") as content, np.load(content) as stored:
            require_format(file, stored["format"], _FORMAT)
            vectors = [stored[f"arr_{i}"] for i in range(len(stored.files) - 3)]
            return vectors, stored["paid"].tolist(), stored["state"].tobytes()
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(f"The checkpoint {file} is damaged. Pay for a new run with --fresh.") from None
