"""Running declared releases, looking ahead at them, and approving them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from dither._internal.advice.forecast import Forecast, Status, Step, forecast
from dither._internal.core.ledger import Account, Approval
from dither._internal.core.ownership.census import is_empty
from dither._internal.core.release import Label, Progress, Release, accuracy_lines
from dither._internal.errors import BudgetError, DitherError, InputError, StoppedError
from dither._internal.files import private_folder, take_turn, writing_in
from dither._internal.notes import Note, Notify, tell
from dither._internal.project.bound_plan import Plan
from dither._internal.project.declared import Declared
from dither._internal.project.workspace import Workspace, by_file, require_sheet_room
from dither._internal.spec import Days, During, Occurrence


def _in_order(releases: Sequence[Declared]) -> list[tuple[Declared, Occurrence]]:
    """Oldest first, so that a budget that runs out stops the latest periods."""
    return sorted(
        ((d, occurrence) for d in releases for occurrence in d.occurrences), key=lambda pair: pair[1].due
    )


def _receipt(declared: Declared, occurrence: Occurrence) -> Path:
    """Exists once the output was written, so that one which is then moved away is not written again."""
    return declared.project._file.state / "delivered" / f"{declared.name} {occurrence.period}"


def _standing(declared: Declared, occurrence: Occurrence, account: Account, retry: bool) -> Step:
    step = Step(release=declared.name, period=str(occurrence.period), due=occurrence.due, status="due")
    charge, ready = account.occurrences.get(occurrence.key), declared.spec.ready
    if charge and charge.release in account.labels and _receipt(declared, occurrence).exists():
        return replace(step, status="done", number=charge.release)
    if charge and declared.project._file.answers.label(charge):
        step = replace(step, number=charge.release)  # it has only to be written
    elif charge and charge.release in account.labels and declared.output(occurrence).exists():
        return replace(step, status="done", number=charge.release)
    elif charge and not retry and not _can_finish(declared, occurrence):
        # Otherwise a fault that recurs would be paid for each time that cron comes round.
        detail = (
            f"Release {charge.release} was charged, and has no stored answer. It cannot be finished, as its data, "
            "its plan or Dither has changed, or it was begun elsewhere. `dither run --retry` pays again."
        )
        return replace(step, status="failed", detail=detail)
    if account.today < occurrence.due:
        return replace(step, status="later")
    if obstacle := declared.obstacle(account):
        return replace(step, status="unapproved", detail=obstacle)
    marker = ready and declared.project.folder / Path(occurrence.fill(ready)).expanduser()
    if marker and not step.number and not marker.exists():
        return replace(step, status="waiting", detail=f"Create {ready} once the period's data is complete.")
    return step


def _can_finish(declared: Declared, occurrence: Occurrence) -> bool:
    plan = declared.plan(occurrence)
    return bool(plan._gate.standing(plan._plan, fresh=True).unfinished)


def run(
    project: Workspace, names: list[str], retry: bool, during: During, notify: Notify, progress: Progress
) -> list[Step]:
    with writing_in(project.folder):
        turn = take_turn(project._file.state, "run.lock")
    with turn:
        return list(_steps(project, names, retry, during, notify, progress))


def _steps(
    project: Workspace,
    names: list[str],
    retry: bool,
    during: During,
    notify: Notify,
    progress: Progress,
) -> Iterator[Step]:
    text, schedule = project._file.text(), _in_order(Declared.find(project, names))
    if during is not None:
        days = Days.parse(during)
        schedule = [
            pair
            for pair in schedule
            if days.first <= pair[1].period.first and pair[1].period.last <= days.last
        ]
        if not schedule:
            raise InputError(f"No declared period lies within {days}.")
    account = project._gate().account()
    broken: dict[str, Step] = {}  # a fault in one period would likely recur, and be paid for, in the next
    due = sum(occurrence.due <= account.today for _, occurrence in schedule)
    for i, (declared, occurrence) in enumerate(schedule):
        try:
            step = _standing(declared, occurrence, account, retry)
            if step.status == "due" and declared.name in broken:
                step = replace(
                    step, status="failed", detail=f"Not tried, as {broken[declared.name].period} failed."
                )
            elif step.status == "due":
                if project._file.text() != text:  # what was checked against the approval is out of date
                    raise InputError("dither.toml was changed during the run. Run again.")
                progress(f"{declared.name} for {step.period}", i / max(due, 1))
                label = _produce(declared, occurrence, step.number, notify)
                accuracy, notes = tuple(accuracy_lines(label)), tuple(label.notes)
                step = replace(step, status="released", number=label.release, accuracy=accuracy, notes=notes)
                account = project._gate().account()
        except DitherError as error:
            status: Status = "refused" if isinstance(error, BudgetError) else "failed"
            detail = str(error).replace("give --yes", f"run with --during {occurrence.period} --yes")
            step = Step(declared.name, str(occurrence.period), occurrence.due, status, detail=detail)
            if status == "failed" and not isinstance(error, StoppedError):  # which cost nothing
                broken[declared.name] = step
        yield step


def _produce(declared: Declared, occurrence: Occurrence, paid: int | None, notify: Notify) -> Label:
    project, output = declared.project, declared.output(occurrence)
    with writing_in(output.parent):
        output.parent.mkdir(parents=True, exist_ok=True)
    release: Release
    if paid:
        release = project.recall(paid)
        project._gate().delivered(release)
        paths = project._outputs(output, release)
    else:
        plan = declared.plan(occurrence)
        paths = project._outputs(output, plan)
        require_sheet_room(paths, plan)
        _require_arrived(plan, occurrence, notify)
        release = plan.release(fresh=True, notify=notify)  # a stored answer may predate the marker
    for path, name in by_file(paths).items():
        release.write(path, name, intervals=declared.spec.intervals)
    receipt = _receipt(declared, occurrence)
    with writing_in(receipt.parent):
        private_folder(receipt.parent)
        receipt.touch(0o600)
    return release.label


def _require_arrived(plan: Plan, occurrence: Occurrence, notify: Notify) -> None:
    """A window has the rows of its earlier periods even if those of its own are missing."""
    gate = plan._gate
    if gate.warehouse.days and occurrence.covers != occurrence.period:
        latest = replace(gate, warehouse=replace(gate.warehouse, days=occurrence.period))
        timed = {name: () for name in plan._plan.reads if gate.warehouse.spec.is_timed(name)}
        empty = [name for name, contents in latest.contents(timed).items() if is_empty(contents)]
        causes = [f"{name} has no rows for {occurrence.period}" for name in empty]
        tell([Note(f"{cause}. Has its data arrived?", True, stops=cause) for cause in causes], notify)


def look_ahead(project: Workspace, names: list[str]) -> Forecast:
    releases, account = Declared.find(project, names), project._gate().account()
    schedule = [
        (_standing(declared, occurrence, account, retry=False), declared.claim(occurrence))
        for declared, occurrence in _in_order(releases)
    ]
    first, last = (
        min(d.occurrences[0].period.first for d in releases),
        max(d.occurrences[-1].period.last for d in releases),
    )
    return forecast(account, schedule, Days(first, last))


def approve(
    project: Workspace,
    name: str,
    reason: str,
    until: str | date | None,
    by: str,
    revoke: bool,
    shown: str | None = None,
) -> None:
    """`shown` is the digest of the plan that the approver has seen."""
    if not reason.strip():
        raise InputError("The ledger keeps the reason for an approval. Give one, with --reason.")
    account = project._gate().account()
    if revoke:  # the release need not be declared any more
        name = name.strip().casefold()
        if name not in account.approvals or account.approvals[name].digest is None:
            raise InputError(f"{name} has no approval to withdraw. `dither ledger` lists them.")
        withdrawn = Approval(name, None, by.strip(), reason.strip(), account.today)
        project._ledger.approve(withdrawn, account.budget - account.budget)
        return
    if until is None:
        raise InputError("An approval needs an expiry, as in --until 2027-06-30.")
    (declared,) = Declared.find(project, [name])
    if shown not in (None, declared.digest):
        raise InputError(
            f"{name} was changed after its label was shown, so nothing was approved. Look at it again."
        )
    approval = declared.approval(account, by.strip(), reason.strip(), Days.parse(until).last)
    project._ledger.approve(approval, declared.typical.cost)
