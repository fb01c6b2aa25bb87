"""What a new table's Stata, SPSS or SAS dictionary adds to its schema: types, labels and missing values.

Privacy. A dictionary can be made from the cells, as when each respondent or doctor has a label, and the project file is
public. So, as in `support`, each thing that is proposed needs many units:

- a value label, or a missing value, needs many units with that code;
- a variable label needs many units whose cell is not the commonest one, as one person's indicator may name them;
- a column is of integers unless many units have a fraction, and is a category unless many have a code with no label.

Stata's storage types are not used, as they are fitted to the most extreme row. Labels of ids are never proposed.
Other labels need no support if the steward says that they are public.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dither._internal.files.database import Connection
from dither._internal.files.read.statistical_files import Code, Variable
from dither._internal.files.read.statistical_tables import Loaded, among, is_no_answer, key_of, moved_labels
from dither._internal.files.read.support import Owners, units_needed
from dither._internal.notes import Note
from dither._internal.spec import ColumnSpec, code_text, folded

_FEWEST = 5  # units behind a label in even the smallest table, which can be read without it
_NAMED = 10  # columns, in one note


@dataclass
class _Column:
    """One column, as each of the table's dictionaries has it."""

    connection: Connection
    title: str
    place: int
    variables: Sequence[Variable]
    needed: int  # units behind a type
    needed_for_labels: int
    all_labels: bool  # the steward has said that they are public
    notes: list[Note] = field(default_factory=list)
    withholds: bool = False  # some label that cells have

    @property
    def _cells(self) -> str:
        return f"(SELECT unit, c{self.place} AS code, m{self.place} AS missing FROM coded)"

    def _units(self, *tests: str) -> tuple[int, ...]:
        """How many units have a value that passes each test."""
        counts = ", ".join(f"count(DISTINCT unit) FILTER ({test})" for test in tests)
        sql = f"SELECT {counts} FROM {self._cells} WHERE code NOTNULL AND NOT missing"
        return self.connection.execute(sql).fetchall()[0]

    def numeric_type(self, is_id: bool) -> ColumnSpec:
        exact = min(variable.exact for variable in self.variables)
        whole = "code = trunc(code) AND abs(code) < 9e18"
        wholes, others, rounded = self._units(whole, f"NOT ({whole})", f"abs(code) > {exact}")
        if is_id and rounded:
            text = (
                f"{rounded:,} ids in {self.title!r} are too long for the file's type of number, so it may have rounded "
                "different people to one id. Save them as text."
            )
            self.notes.append(Note(text, serious=True, stops="the file may have rounded the ids"))
        is_measured = not is_id and any(each.shows_decimals and not each.labels for each in self.variables)
        if is_measured or wholes < self.needed or others >= self.needed:
            return ColumnSpec(type="number")
        if others and not is_id:
            text = (
                f"{others:,} units have a fraction in {self.title!r}, which does not fit the type integer and is read "
                'as missing. To keep it, set type = "number".'
            )
            self.notes.append(Note(text))
        return ColumnSpec(type="integer")

    def variable_label(self) -> str | None:
        label = self.variables[0].label
        if not label or self.all_labels:
            return label or None
        commonest = (
            f"SELECT code FROM {self._cells} GROUP BY code ORDER BY count(DISTINCT unit) DESC, code LIMIT 1"
        )
        sql = f"SELECT count(DISTINCT unit) FROM {self._cells} WHERE code IS DISTINCT FROM ({commonest})"
        if self.connection.execute(sql).fetchall()[0][0] >= self.needed_for_labels:
            return label
        self.withholds = True
        return None

    def coded(self, spec: ColumnSpec) -> ColumnSpec:
        """With the labels and missing values that many units have, and marked as a category if it is one."""
        labels = self._agreed_labels()
        if not (labels or any(variable.missing for variable in self.variables)):
            return spec
        labelled = among("code", list(labels))
        sql = f"""
            SELECT code, count(DISTINCT unit), count(DISTINCT unit) FILTER (missing) FROM {self._cells}
            WHERE {labelled} OR missing GROUP BY code ORDER BY code
        """
        found = self.connection.execute(sql).fetchall()
        common = [code for code, units, _ in found if units >= self.needed_for_labels]
        self.withholds |= any(code in labels and units < self.needed_for_labels for code, units, _ in found)
        # A code that only some of the files define as missing is a value in the others.
        alike = len({variable.missing for variable in self.variables}) == 1
        missing = [code for code, _, gaps in found if alike and gaps and gaps >= self.needed_for_labels]
        unanswered = [code for code, label in labels.items() if is_no_answer(label) and spec.type != "text"]
        answered, bare = self._units(f"{labelled} AND NOT {among('code', unanswered)}", f"NOT {labelled}")
        is_category = spec.type != "text" and answered >= self.needed > bare
        if counted := [code for code, _, gaps in found if code in unanswered and not gaps]:
            self.notes.append(self._unanswered_note(counted, labels, is_category))
        if not is_category:
            missing = sorted({*missing, *(code for code in common if code in unanswered)})
        shown = list(labels) if self.all_labels else common
        fitting = [code for code in shown if code in labels and (spec.type != "integer" or code % 1 == 0)]
        return spec.model_copy(
            update={
                "category": is_category,
                "missing": tuple(map(code_text, missing)),
                "labels": {code_text(code): labels[code] for code in fitting} or None,
            }
        )

    def _agreed_labels(self) -> dict[Code, str]:
        """Those on which the table's files do not disagree."""
        labels: dict[Code, str] = {}
        disputed, moved = set(), []
        for variable in self.variables:
            own = {code.strip() if isinstance(code, str) else code: label for code, label in variable.labels}
            moved += moved_labels(
                *({code_text(c): label for c, label in each.items()} for each in (labels, own))
            )
            for code, label in own.items():
                if folded(labels.setdefault(code, label)) != folded(label):
                    disputed.add(code)
        if disputed or moved:
            text = (
                f"the files label the codes of {self.title!r} differently. If a code has several meanings, its rows "
                "would be counted together: recode the files alike, or add each as a table of its own."
            )
            stops = f"the files code {self.title!r} differently" if moved else ""
            self.notes.append(Note(text, serious=bool(moved), stops=stops))
        return {code: label for code, label in labels.items() if code not in disputed and code != ""}

    def _unanswered_note(self, codes: Sequence[Code], labels: Mapping[Code, str], is_category: bool) -> Note:
        listed = ", ".join(f"{code_text(code)} ({labels[code]})" for code in codes)
        if is_category:
            setting = f"missing = [{', '.join(map(code_text, codes))}]"
            return Note(
                f"in {self.title!r}, {listed} is a group like any other. To leave it out, set {setting}."
            )
        return Note(f"in {self.title!r}, {listed} is read as missing, by its label.")


def with_dictionary(
    connection: Connection,
    parts: Sequence[Loaded],
    kinds: Mapping[str, ColumnSpec],
    key: str | None,
    owners: Owners | None,
    notes: list[Note],
) -> dict[str, ColumnSpec]:
    """The columns of a new table, completed. With no `owners` the table is public, and so is all of its dictionary."""
    places = [{key_of(variable): i for i, variable in enumerate(part.variables)} for part in parts]
    titles = [title for title in kinds if all(folded(title) in each for each in places)]
    ids = {key} if not (owners and owners.kind == "edge") else set(titles)  # any column could hold the nodes
    unit = titles[0] if owners and owners.kind == "edge" else key
    selects = []
    for part, own in zip(parts, places, strict=True):
        at = [own[folded(title)] for title in titles]
        fields = [f"{part.code(j)} AS c{i}, {part.is_missing(j)} AS m{i}" for i, j in enumerate(at)]
        id_cell = part.columns(None)[own[folded(unit)]][1] if unit in titles else "NULL"
        selects.append(f"SELECT {id_cell} AS id, {', '.join(fields)} FROM {part.relation}")
    rows = f"({' UNION ALL '.join(selects)})"
    numbered = (owners or Owners("row")).numbered(connection, rows, "id" if unit else None)
    connection.execute(f"CREATE TABLE coded AS FROM {numbered}")
    ((units,),) = connection.execute("SELECT count(DISTINCT unit) FROM coded").fetchall()
    needed = units_needed(units) if owners else 1
    for_labels, all_labels = (max(needed, _FEWEST), owners.public_labels) if owners else (1, True)

    completed, withheld = dict(kinds), []
    for i, title in enumerate(titles):
        variables = [part.variables[own[folded(title)]] for part, own in zip(parts, places, strict=True)]
        if len({(variable.is_text, variable.scale) for variable in variables}) > 1:
            continue  # the files store it differently, so its type was found from its cells
        column = _Column(connection, title, i, variables, needed, for_labels, all_labels)
        spec = kinds[title]
        if not variables[0].scale:
            spec = spec if variables[0].is_text else column.numeric_type(title == key)
            spec = spec if title in ids else column.coded(spec)
        completed[title] = spec.model_copy(update={"label": column.variable_label()})
        notes += column.notes
        withheld += [title] if column.withholds and not all_labels else []
    if withheld:
        named = ", ".join(map(repr, withheld[:_NAMED])) + (" and more" if len(withheld) > _NAMED else "")
        text = (
            f"some labels of {named} rest on fewer than {for_labels} units. Labels are public and can name "
            "people, so those are left out. If they tell nothing of anyone, add them in dither.toml. "
            "(--public-labels copies all of a new table's.)"
        )
        notes.append(Note(text))
    return completed
