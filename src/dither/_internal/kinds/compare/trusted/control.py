"""Telling the steward, before the charge, that the control group is missing.

Privacy. The count is exact, and goes only into a note for the steward.
"""

from dither._internal.core.ownership import PrivateData
from dither._internal.files import Table
from dither._internal.notes import Note


def check_control(rows: str, key: str, control: Table, needed: int, data: PrivateData) -> list[Note]:
    counted = data.grouped(rows, [key], 0, []).series(None, control).counts().bounded(1, 1)
    units = round(float(counted._values[0] * counted.step))
    if units >= needed:
        return []
    found = f"has {units:,} units, and needs about {needed:,}" if units else "is not in the data"
    text = f"The control group {found}. Check its spelling and letter case, or choose a larger group."
    return [Note(text, serious=True, stops="the control group is missing or too small to compare with")]
