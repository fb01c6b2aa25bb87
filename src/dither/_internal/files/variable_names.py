"""The names that Stata and SPSS allow for variables. A column that was written under one is found again by it."""

import re

STATA_LENGTH = 32  # characters
SPSS_LENGTH = 64  # bytes

_STATA_WORDS = re.compile(
    r"byte|double|float|if|in|int|long|using|with|strL|str\d.*|_(all|b|coef|cons|n|N|pi|pred|rc|se|skip|r_\w+)"
)
_SPSS_WORDS = re.compile(r"all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with", re.IGNORECASE)


def stata_name(name: str) -> str:
    """Letters, digits and `_`, with no digit first."""
    allowed = _only(name, "_") or "_"
    if allowed[0].isdecimal() or _STATA_WORDS.fullmatch(allowed):
        allowed = f"v_{allowed}"
    return allowed[:STATA_LENGTH]


def spss_name(name: str) -> str:
    """Letters, digits and `_.$#@`, with a letter first and no full stop last."""
    allowed = _only(name, "_.$#@")
    if not allowed[:1].isalpha() or _SPSS_WORDS.fullmatch(allowed):
        allowed = f"v_{allowed}"
    return re.sub(r"\.$", "_", cut_bytes(allowed, SPSS_LENGTH))


def cut_bytes(text: str, length: int) -> str:
    return text.encode()[:length].decode(errors="ignore")


def _only(name: str, marks: str) -> str:
    return "".join(each if each.isalpha() or each.isdecimal() or each in marks else "_" for each in name)
