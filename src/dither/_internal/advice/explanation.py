"""What a guarantee adds up to and what that means; and backwards, from a tolerated risk to a budget."""

import math
from dataclasses import asdict
from fractions import Fraction
from typing import Any

from pydantic import PrivateAttr

from dither._internal.advice.question import Question
from dither._internal.advice.totals import Composition, Scenario, Total
from dither._internal.advice.verdicts import verdict
from dither._internal.core.accounting import Attack, rho_for_epsilon, truth_for_epsilon
from dither._internal.core.accounting.definitions import Approximate, Concentrated, Definition, GaussianDP
from dither._internal.core.accounting.search import boundary
from dither._internal.core.release import Facts, Shown
from dither._internal.errors import InputError
from dither._internal.spec import DEFAULT_DELTA, Currency, percent, show


class Method(Facts):
    epsilon: float
    delta: float
    composition: Composition
    conversion: str | None
    assumes: str | None

    @property
    def _guarantee(self) -> Approximate:
        return Approximate(self.epsilon, self.delta)


def method_of(total: Total) -> Method:
    return Method(
        **asdict(total.guarantee),
        composition=total.composition,
        conversion=total.conversion,
        assumes=total.assumes,
    )


class Step(Facts):
    name: str
    description: str


class Meaning(Facts):
    best_guess: float
    record_guess: float  # of what is in the record of a unit that is known to be there
    advantage: float
    false_positive_rate: float
    true_positive_rate: float
    belief_before: float
    belief_after: float
    belief_exception: float  # the chance that belief passes that bound


def _on_record(attack: Attack, question: Question) -> Attack:
    """A shuffled guarantee is for one report that is replaced, and so about a record already."""
    return attack if question.shuffle else attack.on_record


def _meaning(attack: Attack, question: Question) -> Meaning:
    belief, exception = attack.belief(question.prior)
    return Meaning(
        best_guess=attack.best_guess,
        record_guess=_on_record(attack, question).best_guess,
        advantage=attack.advantage,
        false_positive_rate=question.fpr,
        true_positive_rate=attack.true_positive_rate(question.fpr),
        belief_before=question.prior,
        belief_after=belief,
        belief_exception=exception,
    )


def _tolerated(risk: Meaning, question: Question) -> bool:
    return (
        risk.best_guess <= (question.max_guess or 1)
        and risk.true_positive_rate <= (question.max_tpr or 1)
        and risk.belief_after <= (question.max_belief or 1)
    )


class Response(Facts):
    """The randomized response that has the same epsilon."""

    choices: int
    truth: float


class Allowance(Facts):
    """The most that each release may cost, in either currency, within a tolerated risk."""

    epsilon: float
    rho: float | None
    record_epsilon: float | None  # at which the same risk holds for what is in a known unit's record


class Explanation(Shown, Method):
    """The total, and how it was reached."""

    format: int = 1
    verdict: str
    given: dict[str, str | float]
    releases: int
    steps: list[Step]
    methods: list[Method]
    risk: Meaning
    randomized_response: Response
    equivalents: dict[str, float]
    allowance: Allowance | None
    _attack: Attack = PrivateAttr()  # for the plot


def explain(schedule: str | None = None, **options: Any) -> Explanation:
    """Total a guarantee and say what it means. The options are those of `dither explain`."""
    question, allowance = Question.parse(schedule, options), None
    if question.backwards:
        epsilon = _largest(question, "epsilon")
        if epsilon is None:
            raise InputError(
                "No epsilon keeps the risk that low. Tolerate more, or lower delta or the releases."
            )
        in_rho = not question.shuffle and question.sample == 1 and not (question.delta and question.group > 1)
        allowance = Allowance(
            epsilon=epsilon,
            rho=_largest(question, "rho") if in_rho else None,
            record_epsilon=_largest(question, "epsilon", record=True),
        )
        question = question.model_copy(update={"epsilon": epsilon})
    scenario, given = _scenario(question), question.definition
    totals = list(scenario.totals())
    total = scenario.total(totals)
    if scenario.delta and isinstance(given, Approximate) and scenario.delta < total.guarantee.delta:
        raise InputError(
            f"The releases' own deltas add up to {show(total.guarantee.delta, digits=3)}, which is more than "
            "--total-delta. Raise it, or lower --delta."
        )
    attack = total.best_attack()
    explanation = Explanation(
        **method_of(total).to_dict(),
        verdict=verdict(total.guarantee),
        given={"definition": given.name} | {k: v for k, v in asdict(given).items() if v < math.inf},
        releases=question.count,
        steps=_steps(question, scenario),
        methods=list(map(method_of, totals)),
        risk=_meaning(attack, question),
        randomized_response=Response(
            choices=question.choices, truth=truth_for_epsilon(total.guarantee.epsilon, question.choices)
        ),
        equivalents=_equivalents(given),
        allowance=allowance,
    )
    explanation._attack = attack
    return explanation


def _scenario(question: Question) -> Scenario:
    each, delta = question.definition, question.total_delta
    if not isinstance(each, Approximate):
        delta = delta or question.delta
    elif question.shuffle:
        from dither._internal.core.accounting.shuffling import shuffled_epsilon

        slack = question.delta or float(DEFAULT_DELTA)
        epsilon = shuffled_epsilon(each.epsilon, question.shuffle, slack)
        each = Approximate(epsilon, slack) if epsilon < 0.999 * each.epsilon else each
    return Scenario(each, question.count, delta, question.group, question.sample, question.composition)


def _largest(question: Question, currency: Currency, record: bool = False) -> float | None:
    """The largest amount for each release, to four digits, whose total stays within the tolerated risk."""
    plain = {"composition": None, "delta": None} if currency == "rho" else {}
    slack = (question.delta or 0) * question.count if currency == "rho" else 0  # as in a project's rho budget

    def amount(log: float) -> float:
        return float(show(10**log, down=True, digits=4))

    def tolerable(log: float) -> bool:
        scenario = _scenario(question.model_copy(update={currency: amount(log), **plain}))
        try:
            pairs = scenario.total().best_attack().pairs
        except InputError:  # delta has grown too large for this composition
            return False
        attack = Attack([(epsilon, min(1.0, delta + slack)) for epsilon, delta in pairs])
        return _tolerated(_meaning(_on_record(attack, question) if record else attack, question), question)

    least = -6 if currency == "epsilon" else -12
    return amount(boundary(tolerable, least, 2, 20)) if tolerable(least) else None


def _steps(question: Question, scenario: Scenario) -> list[Step]:
    given, each, count = question.definition, scenario.each, question.count
    steps = {"Each release" if count > 1 else "Given": f"{given} ({given.name})"}
    if question.shuffle and isinstance(given, Approximate):
        from dither._internal.core.accounting.shuffling import shuffled_closed_form

        closed = shuffled_closed_form(given.epsilon, question.shuffle, question.delta or float(DEFAULT_DELTA))
        steps["Shuffled"] = (
            f"among {question.shuffle:,} honest reports: {each}, for replacing one report "
            f"(Feldman-McMillan-Talwar, numerical; their closed form "
            f"{f'gives {show(closed, digits=4)}' if closed else 'does not apply'}). If the shuffler is not "
            f"honest, the total is {Scenario(given, count, group=question.group).total().guarantee}."
        )
    if question.sample < 1:
        steps["Sampled"] = f"each unit takes part with a chance of {percent(question.sample)}, in secret"
        if isinstance(each, Approximate):
            each = each.sampled(question.sample)
            steps["Sampled"] += f": {each}"
    known = question.sample == 1 or isinstance(each, Approximate)  # otherwise it depends on the method
    if question.group > 1:
        each = each.for_group(question.group)
        steps["Group"] = f"of {question.group:,} units together" + (f": {each}" if known else "")
    if count > 1:
        steps["Releases"] = f"{count:,}" + (f" ({question.timetable})" if question.schedule else "")
        if known and not isinstance(each, Approximate):
            steps["Releases"] += f", which add up to {each.repeated(count)}"
    return [Step(name=name, description=description) for name, description in steps.items()]


def _equivalents(each: Definition) -> dict[str, float]:
    """One release in other terms: what it implies, and what would be enough to meet it."""
    if isinstance(each, GaussianDP):
        return {"implies_rho": each.mu**2 / 2}
    if isinstance(each, Concentrated) and each.omega == math.inf:
        return {"gaussian_sigma": 1 / math.sqrt(2 * each.rho)}
    if not isinstance(each, Approximate):
        return {}
    if not each.delta:
        return {"implies_rho": each.epsilon**2 / 2, "laplace_scale": 1 / each.epsilon}
    from dither._internal.core.accounting.gaussian import sigma_for_epsilon

    return {
        "met_by_rho": float(rho_for_epsilon(Fraction(each.epsilon), Fraction(each.delta))),
        "laplace_scale": 1 / each.epsilon,
        "gaussian_sigma": sigma_for_epsilon(each.epsilon, each.delta),
    }
