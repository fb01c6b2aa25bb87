"""Answers with the labels of their codes beside them. It all comes from the released label."""

from dither._internal.core.release import Answer, Labelled, Tables
from dither._internal.files import Table, column_of
from dither._internal.report.exports.meanings import SYNTHETIC, meanings
from dither._internal.spec import code_text


def with_label_columns(result: Tables, name: str) -> Answer:
    """`NAME_label` follows each column of labelled codes. Synthetic rows keep the columns of the real ones."""
    answer, label = result._answer(name), result._label
    if not label or label.kind in SYNTHETIC:
        return answer
    table, asked = answer.with_intervals, list(answer.asked)
    for column, labelled in meanings({name: answer}, label, result._request)[name].labelled.items():
        if labelled.labels and column not in answer.estimated:
            title = f"{column}_label"
            while title.casefold() in map(str.casefold, table.names):
                title += "_"
            names = list(table.names)
            names.insert(names.index(column) + 1, title)
            table = table.beside(_labels(title, table.select([column]), labelled)).select(names)
            asked.insert(asked.index(column) + 1, title)
    return Answer(table, tuple(asked))


def _labels(title: str, codes: Table, labelled: Labelled) -> Table:
    """Empty where a code has no public label."""
    labels = ["" if code is None else labelled.labels.get(code_text(code), "") for (code,) in codes.rows()]
    return Table((title,), ("text",), (column_of(labels, "text", [not label for label in labels]),))
