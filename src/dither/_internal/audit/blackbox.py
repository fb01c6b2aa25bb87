"""A lower bound on the epsilon of any function, from its outputs on two inputs.

Validity. The inputs, then the statistics, then one event are chosen on runs of their own. The bound comes from
counting that event on the rest, so no correction for the search is needed. Runs must be independent. They are made
in random order, so that drift over time cannot pass for a difference between the inputs.
"""

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dither._internal.audit.bounds import Bound, Claim, Curve, epsilon_from
from dither._internal.audit.events import Event, Pair, best_event, reaching, thresholds
from dither._internal.audit.outputs import MOST_NUMBERS, Collector
from dither._internal.core.mechanisms.mechanism import whole_number
from dither._internal.core.release import Progress
from dither._internal.errors import InputError

LEAST_RUNS, MOST_RUNS = 20, 20_000_000
_MOST_CELLS = 50_000_000
_CHOOSING = 0.2  # the share of runs for fitting statistics, and again for picking the event
_SEARCH = 0.5  # a search for inputs takes this share of the runs again
_PATIENCE = 200  # if this many runs in a row raise from the start, the function is not being called rightly


class _AlwaysRaises(InputError):
    pass


@dataclass(frozen=True)
class Experiment:
    """Something that can be run on either of two neighbours."""

    run: Callable[[int], Any]
    names: tuple[str, str]  # of the neighbours
    titles: Sequence[str] = ()  # of the numbers in an output

    def bound(self, claim: Claim, runs: int, generator: np.random.Generator, progress: Progress) -> Bound:
        (first, second), collector = self._sample(runs, generator, lambda done: progress("Running", done))
        progress("Looking for a telling event", 1)
        part = int(_CHOOSING * len(first))
        event = self._event((first, second), part, claim)
        likely, other = (
            event.scores((first, second)[i][2 * part :]) for i in (event.likelier, 1 - event.likelier)
        )
        trials = likely.size
        hits, alarms = (int(reaching(side, event.threshold)) for side in (likely, other))
        levels = thresholds([likely, other])
        evidence = [
            f"The most telling event: {event}.",
            f"In {trials:,} fresh runs each, it happened {hits:,} times {self.names[event.likelier]} and "
            f"{alarms:,} times {self.names[1 - event.likelier]}. Another {4 * part:,} runs chose it.",
        ]
        if len(collector.forms) > 1 and "form" in event.statistic.title:
            evidence.append(self._commonest((first, second), list(collector.forms)))
        if len(collector.forms) == 1 and not np.ptp(np.vstack([first.numbers, second.numbers]), axis=0).any():
            evidence = [
                f"All {len(first) * 2:,} runs gave the same output, so there was nothing to tell apart."
            ]
        if collector.cut:
            evidence.append(f"An output's numbers from the {MOST_NUMBERS}th on were seen only as their sum.")
        return Bound(
            claim,
            epsilon_from((hits, trials), (alarms, trials), claim),
            epsilon_from((trials, trials), (0, trials), claim),
            evidence,
            Curve(
                (reaching(other, levels) / trials).tolist(),
                (reaching(likely, levels) / trials).tolist(),
                (alarms / trials, hits / trials),
            ),
        )

    def promise(self, claim: Claim, runs: int, generator: np.random.Generator) -> float:
        """How telling these neighbours look. It is no bound."""
        sides, _ = self._sample(runs, generator, lambda _: None)
        return self._event(sides, len(sides[0]) // 2, claim).promise

    def _event(self, sides: Pair, part: int, claim: Claim) -> Event:
        first, second = sides
        with np.errstate(all="ignore"):
            picking = first[part : 2 * part], second[part : 2 * part]
            return best_event((first[:part], second[:part]), picking, claim.delta, self.titles)

    def _sample(
        self, runs: int, generator: np.random.Generator, advance: Callable[[float], None]
    ) -> tuple[Pair, Collector]:
        order, collector, failures = generator.permutation(runs // 2 * 2) % 2, Collector(), 0
        for done, side in enumerate(order.tolist()):
            output = self.run(side)
            collector.add(output)
            failures += isinstance(output, BaseException)
            if failures == done + 1 == min(_PATIENCE, order.size):
                raise _AlwaysRaises(
                    f"The function only raises {type(output).__name__}: {output}. It is called with one "
                    "argument, the input. Check that it takes inputs of this kind."
                )
            if done % (runs // 1000 + 1) == 0:
                advance(done / runs)
                if collector.width * runs > _MOST_CELLS:
                    most = _MOST_CELLS // collector.width
                    raise InputError(
                        f"Outputs of {collector.width} numbers allow at most {most:,} runs. Ask for fewer."
                    )
        outputs = collector.outputs()
        return (outputs[order == 0], outputs[order == 1]), collector

    def _commonest(self, sides: Pair, forms: Sequence[str]) -> str:
        first, second = (np.bincount(side.forms, minlength=len(forms)) for side in sides)
        form = int(np.argmax(np.abs(first - second) / np.sqrt(first + second)))
        return (
            f"For example, {_short(forms[form])} came {first[form]:,} times {self.names[0]} and "
            f"{second[form]:,} times {self.names[1]}, over all runs."
        )


def audit_function(
    function: Callable[[Any], Any],
    pairs: Sequence[tuple[Any, Any]],
    claim: Claim,
    runs: int,
    generator: np.random.Generator,
    progress: Progress,
) -> Bound:
    """With several pairs of neighbouring inputs, the most promising is found first."""
    whole_number("The number of runs", runs, LEAST_RUNS, MOST_RUNS)
    experiments = [_experiment(function, pair) for pair in pairs]
    if len(pairs) == 1:
        return experiments[0].bound(claim, runs, generator, progress)
    each, promises = max(int(_SEARCH * runs / len(pairs)), LEAST_RUNS), list[float]()
    for experiment in experiments:
        progress("Searching for inputs", len(promises) / len(pairs))
        try:
            promises.append(experiment.promise(claim, each, generator))
        except _AlwaysRaises:
            promises.append(-np.inf)
    bound = experiments[int(np.argmax(promises))].bound(claim, runs, generator, progress)
    searched = (
        f"The inputs were the most promising of {len(pairs)} pairs, each tried on {each:,} separate runs."
    )
    return replace(bound, evidence=[*bound.evidence, searched])


def _experiment(function: Callable[[Any], Any], inputs: tuple[Any, Any]) -> Experiment:
    def run(side: int) -> Any:
        """An error is an output too: whoever sees it learns from it."""
        try:
            return function(copy.deepcopy(inputs[side]))
        except (Exception, SystemExit) as error:
            return error

    first, second = (f"on input {_short(_written(given))}" for given in inputs)
    return Experiment(run, (first, second))


def _written(given: Any) -> str:
    try:
        return json.dumps(given, ensure_ascii=False)
    except (TypeError, ValueError):
        return repr(given)


def _short(text: str) -> str:
    return text if len(text) <= 100 else f"{text[:70]} ... {text[-25:]}"
