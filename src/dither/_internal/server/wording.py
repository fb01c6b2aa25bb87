"""The project's messages, reworded for an analyst, who has no command line and cannot edit the project file.

A test reads every message in the modules that a request can reach, and fails if one needs a rule that is not here.
"""

import re

from dither._internal.core.release import Label

_ASK = "Ask the steward to"
_REWORDINGS = {
    # What only the steward can declare.
    r"Declare the keys instead, as values = .*? in dither\.toml, or list them with (WHERE .*?\))": (
        r"List the keys with \1, or ask the steward to declare them"
    ),
    r"Declare them, as values = .*? in dither\.toml, list them with (.*?), or join a public table": (
        r"List them with \1, join a public table, or ask the steward to declare them"
    ),
    r"Declare them instead, as values = .*? in dither\.toml": f"{_ASK} declare them",
    r"Declare bounds or run `dither profile` for a figure": "A figure needs bounds or a profile from the steward",
    r"Run `dither profile` for a figure": "A figure needs a profile from the steward",
    r"Declare bounds for the weight, for a figure": "A figure needs bounds for the weight, from the steward",
    r"Set unit\.population for a figure": "A figure needs a profile from the steward",
    r", declare (keys and bounds|the groups)( in dither\.toml)?, or spend more": ", or spend more",
    r", or (set|correct) its type in dither\.toml": ", or ask the steward to correct its type",
    r"Mend them in dither\.toml": f"{_ASK} mend them",
    r"Save the times as .*? in dither\.toml": f"{_ASK} add one",
    r'Name one in dither\.toml, as time = "COLUMN"': "Leave it out",
    r"A table in dither\.toml has changed": "The steward has changed a table",
    r"dither\.toml does not say what one (.*?) is\. .*? under \[unit\]": (
        r"the project does not say what one \1 is. Tell the steward"
    ),
    r"Start a project with --unit on each .*? id": "Tell the steward",
    # What only the steward can run.
    r"use `dither synth`": "ask the steward for synthetic ones",
    r"Make one with `dither synth .*?`, and analyse that for free": "Ask the steward for one",
    r"with `dither export \d+`": "from your history",
    r"`dither export \d+` gives": "your history gives",
    r"`dither ledger` lists": "Your history lists",
    r"Restore it from a backup, or": "Tell the steward, or",
    r"Restore them from a backup": "Tell the steward",
    r"\bdocs/sql\.md\b": "Dither's SQL manual",
    # What takes no account of an allowance, or needs an expert to follow it.
    r"Smaller is more private; (1|0\.02) is a common choice": "A higher cost buys a closer answer",
    r"Say how much privacy may be lost\. If unsure, .*? 1\.": "Give a cost. A higher one buys a closer answer.",
    r"or pay for a new release\.": "or pay for a new release if you have an allowance.",
    r" times the rows one (.+?) may add": r" if each \1 has one row, and ten times that with ten",
    r"(Dither reads DuckDB's dialect), or another with --dialect [a-z|]+": r"\1",
    # Options, which are the fields of a request.
    r"for a new (answer|one) with --fresh": "for a fresh answer",
    r"give --from \d+ in place of a cost": "ask from it (from_release) in place of a cost",
    r"(add|with) --dialect ": r"\1 the dialect ",
    r"as in --during ": "such as ",
    r"(?<![\w-])--from\b": "from_release",
}
_OPTION = re.compile(r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)")


def for_analyst(text: str) -> str:
    for pattern, words in _REWORDINGS.items():
        text = re.sub(pattern, words, text)
    return _OPTION.sub(lambda option: option[1].replace("-", "_"), text)


def analysts_label(label: Label) -> Label:
    """The same label, with its advice reworded."""
    accuracy = [
        entry.model_copy(update={"description": for_analyst(entry.description)}) for entry in label.accuracy
    ]
    return label.model_copy(update={"accuracy": accuracy, "notes": list(map(for_analyst, label.notes))})
