"""Answers with the labels of their codes beside them. It all comes from the released label."""

from collections.abc import Iterator

from dither._internal.core.release import Answer, Label, Labelled, Tables, find_labelled
from dither._internal.files import Table, column_of, unused_name
from dither._internal.report.exports.meanings import SYNTHETIC, meanings
from dither._internal.spec import code_text


def with_label_columns(result: Tables, name: str) -> Answer:
    """`NAME_label` follows each column of labelled codes. Synthetic rows keep the columns of the real ones."""
    answer, label = result._answer(name), result._label
    if not label or label.kind in SYNTHETIC:
        return answer
    table, asked = answer.with_intervals, list(answer.asked)
    for column, words in _labels(answer, name, label, result._request):
        title = unused_name(f"{column}_label", table.names)
        names = list(table.names)
        names.insert(names.index(column) + 1, title)
        asked.insert(asked.index(column) + 1, title)
        cells = column_of(words, "text", [not word for word in words])
        table = table.beside(Table((title,), ("text",), (cells,))).select(names)
    return Answer(table, tuple(asked))


def _labels(answer: Answer, name: str, label: Label, request: str) -> Iterator[tuple[str, list[str]]]:
    """Each column of codes, with the label of each of its cells."""
    table = answer.with_intervals
    for column, labelled in meanings({name: answer}, label, request)[name].labelled.items():
        if labelled.labels and column not in answer.estimated:
            yield column, [_word(labelled, code) for code in table[column].tolist()]
    if label.kind == "fit" and "column" in answer.asked:  # each row of weights says whose value it has
        features = [find_labelled(label.labelled, None, title or "") for title in table["column"].tolist()]
        for column in (column for column in ("value", "reference") if column in answer.asked):
            if any(words := list(map(_word, features, table[column].tolist()))):
                yield column, words


def _word(labelled: Labelled | None, code: object) -> str:
    """Empty where a code has no public label."""
    return "" if labelled is None or code is None else labelled.labels.get(code_text(code), "")
