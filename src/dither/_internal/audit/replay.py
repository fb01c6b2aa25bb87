"""Record and replay: run a plan, then run it on a neighbour with every mechanism's output held fixed.

If the plan learns about the data only through mechanisms, the second run takes the same steps and gives the same
result, and each mechanism's input moves by no more than it declares. Any other path from the data shows in a single
run, however rarely it would show in samples. The mechanisms themselves are taken on trust.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from dither._internal.core.mechanisms import Meter, Private, Step
from dither._internal.core.noise import SeededSource, Source
from dither._internal.core.ownership.warehouse import Warehouse
from dither._internal.core.release import Plan
from dither._internal.spec import Loss

Output = TypeVar("Output")


@dataclass(frozen=True)
class Finding:
    kind: Literal["sensitivity", "control flow", "output", "error"]
    message: str


@dataclass(frozen=True)
class Comparison:
    """One replay. `moved` is the largest movement of an input, as a share of its declared sensitivity."""

    steps: int
    moved: float
    findings: list[Finding]


@dataclass(frozen=True)
class _Call:
    step: Step
    declared: dict[str, str]
    reading: Any
    output: Any


class _Diverged(BaseException):
    """Stops a replay that has left the tape. A plan's own `except Exception` does not catch it."""


class _Recorder(Meter):
    def __init__(self, charge: Loss, seed: int) -> None:
        super().__init__(charge, SeededSource(seed))
        self.tape: list[_Call] = []
        self._generator = np.random.default_rng(seed)

    def public_generator(self) -> np.random.Generator:
        return self._generator.spawn(1)[0]

    def _draw(self, step: Step, private: Private, sample: Callable[[Source], Output]) -> Output:
        output = super()._draw(step, private, sample)
        self.tape.append(_Call(step, _declared(private), private._reading(), copy.deepcopy(output)))
        return output


class _Replayer(_Recorder):
    def __init__(self, charge: Loss, seed: int, tape: list[_Call]) -> None:
        super().__init__(charge, seed)
        self.tape, self.moved, self.draws = tape, 0.0, 0
        self.findings: list[Finding] = []

    def _draw(self, step: Step, private: Private, sample: Callable[[Source], Output]) -> Output:
        self.draws += 1
        where = f"Step {self.draws} ({step.purpose})"
        if self.draws > len(self.tape):
            raise _Diverged(f"{where} is taken on only one of the two data sets.")
        call = self.tape[self.draws - 1]
        if changed := _differing(vars(call.step) | call.declared, vars(step) | _declared(private)):
            raise _Diverged(f"{where} depends on the data in its {changed}.")
        moved = private._moved(call.reading, private._reading())
        self.moved = max(self.moved, moved)
        if moved > 1:
            if np.isfinite(moved):
                extent = f"moved by {moved:.3g} times its declared sensitivity"
            else:
                extent = "changed in length, or in a way that no sensitivity covers"
            self.findings.append(Finding("sensitivity", f"{where}: its input {extent}."))
        output: Output = copy.deepcopy(call.output)
        return output


@dataclass(frozen=True)
class Recording:
    """One run of a plan. It holds private values, and charges no ledger."""

    plan: Plan
    seed: int
    _tape: list[_Call] = field(repr=False)
    _result: dict[str, str] | Finding = field(repr=False)

    @classmethod
    def of(cls, plan: Plan, warehouse: Warehouse, seed: int) -> "Recording":
        recorder = _Recorder(plan.cost, seed)
        return cls(plan, seed, recorder.tape, _run(plan, warehouse, recorder))

    def replay(self, neighbour: Warehouse) -> Comparison:
        if isinstance(self._result, Finding):
            return Comparison(len(self._tape), 0, [self._result])
        meter = _Replayer(self.plan.cost, self.seed, self._tape)
        result = _run(self.plan, neighbour, meter)
        if isinstance(result, Finding):
            meter.findings.append(result)
        elif (taken := meter.draws) < len(self._tape):
            skipped = f"Step {taken + 1} ({self._tape[taken].step.purpose})"
            meter.findings.append(
                Finding("control flow", f"{skipped} is taken on only one of the two data sets.")
            )
        elif changed := _differing(self._result, result):
            message = (
                f"Every mechanism gave the same output, yet the result differs in its {changed}. "
                "The data reaches it by another path, or the plan has randomness of its own."
            )
            meter.findings.append(Finding("output", message))
        return Comparison(len(self._tape), meter.moved, meter.findings)


def _run(plan: Plan, warehouse: Warehouse, meter: Meter) -> dict[str, str] | Finding:
    """All that a run shows to the outside."""
    progress: list[tuple[str, float]] = []
    with warehouse.check(plan.reads) as checked, np.errstate(all="ignore"):
        try:
            outcome = plan.run(checked.data, meter, lambda *report: progress.append(report))
        except _Diverged as reason:
            return Finding("control flow", str(reason))
        except Exception as error:
            cause = error.__cause__ or error
            return Finding("error", f"The data makes the plan raise {type(cause).__name__}: {cause}")
    return _spelled(vars(outcome) | {"progress": progress, "accounting": meter.conversion})


def _declared(private: Private) -> dict[str, str]:
    public = {name: value for name, value in vars(private).items() if not name.startswith("_")}
    public |= {"grid": public.pop("step", None), "kind of input": type(private).__name__}
    return _spelled(public)


def _spelled(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: repr(_plain(value)) for name, value in values.items()}


def _plain(value: Any) -> Any:
    """Something whose repr shows all of it: no array is cut short, and no field hidden."""
    if is_dataclass(value):
        return [_plain(getattr(value, part.name)) for part in fields(value)]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    return ", ".join(name for name in before if before[name] != after.get(name))
