"""A .zip of CSV files, with a Frictionless descriptor (Tabular Data Package, version 1), a codebook and the label."""

import csv
import io
import json
import stat
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from dither._internal.atomic import replacing
from dither._internal.files import Column, Table
from dither._internal.files.write import print_csv
from dither._internal.files.write.names import field_names, member_names, resource_names
from dither._internal.pages.html import render
from dither._internal.report.exports.codebook import COLUMN_KEY, Codebook, Described, Field
from dither._internal.report.exports.reliability import FLAGS
from dither._internal.report.label_page import label_html
from dither._internal.spec import TEMPORAL

_TYPES = {"text": "string", "timestamp": "datetime"}  # the other types have the same names
_DIALECT = {
    "delimiter": ",",
    "lineTerminator": "\n",
    "quoteChar": '"',
    "doubleQuote": True,
    "skipInitialSpace": False,
    "header": True,
}
_FIRST_DAY, _END_OF_DAYS = np.datetime64("0001-01-01"), np.datetime64("10000-01-01")


def write_package(codebook: Codebook, path: Path, private: bool) -> None:
    files = [f"{stem}.csv" for stem in member_names([table.name for table in codebook.tables])]
    texts = {
        "datapackage.json": json.dumps(_descriptor(codebook, files), indent=2, ensure_ascii=False),
        "codebook.html": render("codebook.html", codebook=codebook, files=files, column_key=COLUMN_KEY),
    }
    if codebook.label:
        texts |= {"label.html": label_html(codebook.label), "label.json": codebook.label.to_json()}
    with replacing(path, private=private) as draft, ZipFile(draft, "w") as archive:
        for name, text in texts.items():
            archive.writestr(_member(name), text.rstrip() + "\n")
        for name, described in zip(files, codebook.tables, strict=True):
            member = archive.open(_member(name), "w", force_zip64=True)
            with io.TextIOWrapper(member, encoding="utf-8", newline="") as stream:
                print_csv(_in_file(described), stream)


def _in_file(described: Described) -> Table:
    return described.table.renamed(field_names(described.table.names))


def _member(name: str) -> ZipInfo:
    """With no time or owner of its own."""
    member = ZipInfo(name)
    member.compress_type, member.external_attr = ZIP_DEFLATED, (stat.S_IFREG | 0o644) << 16
    return member


def _descriptor(codebook: Codebook, files: list[str]) -> dict[str, Any]:
    label, names = codebook.label, resource_names([table.name for table in codebook.tables])
    paragraphs = [codebook.warning, codebook.edition, codebook.protection, *codebook.notes]
    return _stated(
        profile="tabular-data-package",
        name=f"release-{label.release}" if label and label.release else names[0],
        title=codebook.title,
        description="\n\n".join(filter(None, paragraphs)),
        created=label and label.date,
        resources=list(map(_resource, codebook.tables, names, files)),
    )


def _resource(described: Described, name: str, file: str) -> dict[str, Any]:
    table = _in_file(described)
    return _stated(
        profile="tabular-data-resource",
        name=name,
        path=file,
        title=described.title,
        description="\n\n".join(described.notes),
        format="csv",
        mediatype="text/csv",
        encoding="utf-8",
        dialect=_DIALECT,
        schema={
            "fields": list(map(_field, described.fields, _header(table), table.columns)),
            "missingValues": [""],
        },
        sql=described.sql,
    )


def _header(table: Table) -> list[str]:
    """The names as a reader finds them in the file, where some are guarded against spreadsheets."""
    text = io.StringIO(newline="")
    print_csv(table.take(slice(0)), text)
    text.seek(0)
    return next(csv.reader(text))


def _field(field: Field, name: str, column: Column) -> dict[str, Any]:
    kind, declared, present = _TYPES.get(field.type, field.type), field.declared, column.compressed()
    if field.type in TEMPORAL and ((present < _FIRST_DAY) | (present >= _END_OF_DAYS)).any():
        kind = "string"  # the standard's years have four digits
    return _stated(
        name=name,
        title=field.variable_label,
        type=kind,
        format="any" if kind == "datetime" else None,  # the file has a space where the default has a T
        description=". ".join(filter(None, [field.meaning, field.accuracy])),
        constraints={"enum": list(FLAGS)} if field.role == "flag" else None,
        declaredValues=declared and declared.values,
        declaredBounds=declared and declared.bounds,
        valueLabels=field.value_labels,
    )


def _stated(**properties: Any) -> dict[str, Any]:
    return {name: value for name, value in properties.items() if value}
