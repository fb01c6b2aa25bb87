"""Names for what a database's model holds besides columns. They have a NUL, which no real column's name has."""

START, SPAN = "\0start", "\0span"  # of a group of siblings, as `linked.ROWS` is
GAP, PACE, POSITION, TURN = "\0gap", "\0pace", "\0position", "\0turn"  # of a row among those
UNIT_SIZE = "\0unit size"
UNITS = ""  # in place of a table's name, for the units themselves


def cell(table: str, variable: str) -> str:
    """A variable's cell, as its own table and all below it know it."""
    return f"{table}\0{variable}\0cell"


def value(table: str, column: str) -> str:
    """A column's value, as the tables below know it."""
    return f"{table}\0{column}\0value"


def spelled_date(table: str, column: str) -> str:
    """The same for a whole number such as 20250131, as the date that it spells."""
    return value(table, f"{column}\0value")


def year(table: str, column: str) -> str:
    """The same for the year of a date."""
    return value(table, f"{column}'s year")


def address(column: str | None) -> str:
    return f"{column}\0address"


def item(column: str) -> str:
    """The number of the public row that a column refers to."""
    return f"{column}\0item"


def rest_of_key(column: str) -> str:
    """A number for the key of that row without its time."""
    return f"{column}\0rest"


def attribute(column: str, number: int) -> str:
    """The first stands for the column itself."""
    return f"{column}\0{number}\0class" if number else f"{column}\0class"


def is_empty(column: str) -> str:
    """Whether a reference to a private table has no value."""
    return f"{column}\0\0empty"


def repeats(variable: str) -> str:
    return f"{variable}\0repeats"


def first(variable: str) -> str:
    return f"{variable}\0first"


def change(variable: str) -> str:
    return f"{variable}\0change"


def shown(text: str) -> str:
    """For a reader: `orders.date` in place of a name from here."""
    for ending in ("\0value", "\0class", "\0\0empty"):
        text = text.replace(ending, "")
    return text.replace("\0item", "").replace("\0", ".")
