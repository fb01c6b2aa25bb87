"""Helpers for the tests of reading tables."""

import datetime as dt

import dither
from dither._internal.files import Table, quote

CLEAN = "id,zip,amount,day,paid,name\n1,01234,1500.25,2025-03-14,true,Zoë\n2,99999,,2025-12-01,false,NA\n3,00501,-7.5,2025-01-02,true,None\n"
NAMES = ("id", "zip", "amount", "day", "paid", "name")
ROWS = [
    (1, "01234", 1500.25, dt.date(2025, 3, 14), True, "Zoë"),
    (2, "99999", None, dt.date(2025, 12, 1), False, "NA"),
    (3, "00501", -7.5, dt.date(2025, 1, 2), True, "None"),
]


class Notes(list):
    """Collects what the steward is told."""

    def __call__(self, message, serious, stops=""):
        self.append(("Serious: " if serious else "") + message)

    def __contains__(self, words):
        return any(words in note for note in self)


def begin(folder, source, **options):
    unit = {} if "unit" in options else {"row_unit": True}
    return dither.init(source, epsilon=100, project=folder, **{"notify": Notes(), **unit, **options})


def start(folder, text, name="t.csv", **options):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return begin(folder, folder / name, **options)


def contents(project, table=None, notes=None):
    """The names and rows of a table as a plan would find them."""
    table = table or next(iter(project.schema))
    names = tuple(project.schema[table])
    with project._gate().warehouse.check({table: names}) as checked:
        for note in checked.notes if notes is not None else ():
            notes(*note)
        columns = ", ".join(f"f{i}" for i in range(len(names)))
        return names, Table.from_sql(
            checked.connection, f"SELECT {columns} FROM {quote('table ' + table)}"
        ).rows()
