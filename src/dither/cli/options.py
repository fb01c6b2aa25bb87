"""Options that commands share. Amounts stay text until they are parsed as exact decimals."""

from pathlib import Path
from typing import Annotated

from typer import Option

Folder = Annotated[Path, Option("--project", metavar="DIR", help="The project's folder.")]
Epsilon = Annotated[
    str | None, Option("--epsilon", metavar="E", help="Privacy loss; smaller is more private.")
]
Rho = Annotated[str | None, Option("--rho", metavar="R", help="Privacy loss in zCDP, for a rho budget.")]
Delta = Annotated[
    str | None,
    Option("--delta", metavar="D", help="By default, the same share of the budget as epsilon or rho."),
]
Fresh = Annotated[bool, Option("--fresh", help="Pay for a new answer even if one is stored.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show cost, accuracy and label. Reads no rows, spends nothing.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write .csv, .parquet or .json.")
]
Intervals = Annotated[bool, Option("--intervals", help="Add NAME_low and NAME_high, a 95% interval.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
HERE = Path()
During = Annotated[
    str | None,
    Option("--during", metavar="TIME", help="Read only 2026-03-14, 2026-W11, 2026-03 or FIRST..LAST."),
]
