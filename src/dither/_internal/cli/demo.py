"""The whole path, on sample data."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

import dither
from dither._internal.cli.console import progress_bar
from dither._internal.errors import BudgetError, InputError

_QUERY = (
    "SELECT region, COUNT(*) AS visits, AVG(cost) AS cost, MEDIAN(age) AS age FROM visits GROUP BY region"
)


def demo(
    project: Annotated[
        Path | None, Option("--project", metavar="DIR", help="By default, a new dither-demo.")
    ] = None,
) -> None:
    """Try everything on made-up clinic visits.

    Example: dither demo
    """
    from dither._internal.cli.delivery import Delivery
    from dither._internal.cli.demo_data import clinic_visits
    from dither._internal.files.write import write_table
    from dither._internal.pages.text import table_text
    from dither._internal.report.label import label_text
    from dither._internal.report.ledger import ledger_text

    fresh = (Path("dither-demo" if n == 1 else f"dither-demo-{n}") for n in itertools.count(1))
    folder = project or next(path for path in fresh if not path.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Give the demo a new folder.")
    except OSError as error:
        raise InputError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    numbers = itertools.count(1)

    def step(title: str, command: str) -> None:
        print(f"\n{next(numbers)}. {title}\n$ dither {command}\n", flush=True)

    visits = clinic_visits()
    write_table(visits, folder / "visits.csv")
    step("Name who is protected, and set a budget", "init visits.csv --unit patient --epsilon 3 --delta 1e-7")
    opened = dither.init(folder / "visits.csv", unit="patient", epsilon=3, delta="1e-7", project=folder)
    print(f"{table_text(visits.take(slice(4)))}\n... {len(visits):,} made-up visits in all")

    step("Ask a question", f'query "{_QUERY}" --epsilon 1')
    answer = opened.query(_QUERY, epsilon=1).release()
    Delivery(aligned=True, with_cost=True).deliver(answer)

    step("Make a synthetic copy", "synth visits --epsilon 1.5 -o synthetic.csv")
    with progress_bar() as progress:
        copy = opened.synth("visits", epsilon="1.5").release(progress=progress)
    print(table_text(copy._table(None, False).take(slice(4))), flush=True)
    Delivery({"visits": folder / "synthetic.csv"}).deliver(copy)

    step("Try to spend more than is left", 'query "SELECT COUNT(*) FROM visits" --epsilon 1')
    try:
        opened.query("SELECT COUNT(*) FROM visits", epsilon=1).release()
    except BudgetError as error:
        print(f"Refused: {error}")

    step("Read the ledger", "ledger")
    print(ledger_text(opened.ledger()))

    step("Hand over the label", "label 1 -o label.html")
    opened.write_label(folder / "label.html", 1)
    print(
        f"{label_text(opened.label(1))}\n\nEverything is in {folder}. Open {folder / 'label.html'} in a browser."
    )
