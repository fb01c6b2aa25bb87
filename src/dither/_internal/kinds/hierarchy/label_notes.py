"""What the label says of a hierarchy. It rests on public facts and noisy outputs alone."""

from collections.abc import Sequence

from dither._internal.core.release import Accuracy
from dither._internal.kinds.hierarchy.design import Design
from dither._internal.kinds.hierarchy.discovery import Limit
from dither._internal.spec import rough

_DEVIATIONS = {1: 2.12, 2: 1.96}  # that Laplace and Gaussian noise stay within, 95% of the time


def accuracy(titles: Sequence[str], design: Design, noise: float, limit: Limit | None) -> list[Accuracy]:
    """By level. `limit` is None while the rows that a unit may count for are still to be found."""
    margins = design.errors * noise * _DEVIATIONS[design.norm] * (limit.rows if limit else 1)
    result = []
    for level, title in enumerate(titles):
        total, _, cell = (rough(margin) for margin in margins[level])
        sentence = f"A count is typically within ±{cell:,.12g} (95%)"
        if level < design.exact:
            sentence = f"{sentence}, and the total is exact" if design.shape else "Counts are exact"
        elif design.shape:
            sentence += f", and an area's total within ±{total:,.12g}"
        sentence += "." if limit else ", times the rows that one unit may count for."
        result.append(
            Accuracy(
                column=title,
                margin=cell if limit else None,
                description=sentence,
                clipped=limit.removed if limit else None,
                clipped_at_most=limit.removed_at_most if limit else None,
            )
        )
    return result


def notes(geography: str, columns: Sequence[str], unknown: Sequence[str], threshold: float) -> list[str]:
    result = [
        f"The geography, {geography}, is taken to be public. Every area appears, and rows outside it are left out.",
        "Counts cannot be negative, so empty cells are too high on average, and others slightly too low.",
    ]
    if unknown:
        result.append(
            f"Values of {', '.join(unknown)} that fewer than about {rough(threshold):,.0f} units have "
            "are not named. Declare them in dither.toml to keep them all, and to save budget."
        )
    if columns:
        result.append(
            "Missing and unnamed values share an empty category, which appears if it clearly has rows. "
            "If it does not, the few rows that it has may be missing from the totals, beyond their margins."
        )
    return result


def invariant(table: str, level: str | None) -> str:
    scope = f"each {level}, and so in every larger area" if level else "the whole geography"
    return f"the number of rows of {table} in {scope}"


def guarantee_left(unit: str, level: str | None) -> str:
    which, place = (f", and in which {level}", f"each {level}") if level else ("", "the geography")
    return (
        f"Exact totals can reveal whether one {unit} is in the data{which}, to someone who knows the others. This "
        f"release's guarantee is for replacing one {unit} by any other with as many rows in {place}; the noise is "
        "set for that. Other releases count such a change as two units."
    )


def shares_note(titles: Sequence[str], design: Design) -> str:
    shares = (
        f"{title} {sum(tables.values()):.0%}" for title, tables in zip(titles, design.shares, strict=True)
    )
    return f"The budget for counts is shared between levels as: {', '.join(shares)}."


def limit_note(limit: Limit) -> str:
    note = f"A unit counts for at most {limit.rows:,} row{'s' if limit.rows > 1 else ''}; larger ones are scaled down."
    if limit.removed is None:
        return f"{note} Too few units showed their size, so how much that removed is unknown."
    return f"{note} That removed {f'about {limit.removed:.0%}' if limit.removed >= 0.01 else 'under 1%'} of the rows."
