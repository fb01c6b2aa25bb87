"""Running a plan and handing over what it released. Import this late: it brings in the engine."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dither._internal.cli.console import abandon_output, print_json, progress_bar, say, tell_steward
from dither._internal.cli.options import Shared
from dither._internal.core.release import Release, Tables
from dither._internal.errors import InputError
from dither._internal.files import printable, require_room
from dither._internal.files.read import Files
from dither._internal.files.write import BOOK_SUFFIXES, is_database, print_csv, table_files
from dither._internal.pages.estimates import answer_text
from dither._internal.pages.text import counted, fields
from dither._internal.project.bound_plan import Plan
from dither._internal.project.project import Project
from dither._internal.project.workspace import by_file, require_sheet_room
from dither._internal.report.label import NOT_PRIVATE, remarks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_apart(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that is another one, or that would replace an input or become a part of it."""
    sources = [Files(path.expanduser().absolute()) for path in inputs if path]
    taken: set[Path] = set()
    for output in filter(None, outputs):
        target = output.expanduser().resolve()
        if target in taken:
            raise InputError(f"{output} is named for two outputs, which need different files.")
        if any(source.would_read(target) for source in sources):
            raise InputError(f"{output} is among this command's inputs. Write somewhere else.")
        taken.add(target)


def is_book(path: Path) -> bool:
    return path.suffix.lower() in BOOK_SUFFIXES


@dataclass(frozen=True)
class Delivery:
    """Tables go to their `paths`. With none, they are printed: aligned for a person, and as CSV for a pipe.

    A release's accuracy and notes follow, on standard error.
    """

    paths: Mapping[str, Path] = field(default_factory=dict)
    intervals: bool = (
        False  # as columns of CSV and files; aligned text, JSON, .xlsx and .zip always have them
    )
    as_json: bool = False
    aligned: bool = False  # even in a pipe
    with_cost: bool = False

    def deliver(self, tables: Tables, export: str | None = None, **facts: Any) -> None:
        """`export` is the command that writes them again, and `facts` are added to the JSON."""
        again, aligned = "", self.aligned or sys.stdout.isatty()
        if isinstance(tables, Release) and not tables.label.private:
            say(NOT_PRIVATE)
        if isinstance(tables, Release) and tables._stored:
            export = export or f"dither export {tables.label.release}"
            again = f"`{export}` writes it again for free."
        self._write(tables, again)
        try:
            if self.as_json:
                print_json(self._facts(tables) | facts)
            elif not self.paths:
                self._print(tables, aligned)
        except BrokenPipeError:
            raise
        except OSError as error:
            abandon_output()
            raise InputError(f"Cannot print the result: {error.strerror}. {again}".strip()) from None
        if isinstance(tables, Release):
            printed = [] if self.paths or self.as_json or aligned else tables.names
            as_columns = [*printed, *(name for name, path in self.paths.items() if not is_book(path))]
            hidden = not self.intervals and any(tables._answer(name).estimated for name in as_columns)
            how = f"`{export} --intervals` adds them for free" if again else "--intervals adds them"
            what = "The means" if tables.label.kind == "compare" else "These figures"
            summarise(tables, with_cost=self.with_cost, intervals=intervals_hint(how, what) if hidden else "")

    def _write(self, tables: Tables, again: str) -> None:
        for path, name in by_file(self.paths).items():
            try:
                with progress_bar(f"Writing {path.name}"):
                    tables.write(path, name, intervals=self.intervals)
            except InputError as error:
                if isinstance(tables, Release) and not tables._stored:
                    self._print(tables, aligned=False)
                    again = "It could not be stored either, so it was printed instead. Keep that copy."
                raise InputError(f"{error} {again}".strip()) from None
            if tables._is_synthetic and is_database(path):
                _report_databases(tables, path)
                continue
            written = (
                counted(len(tables._table(name, False)), "row") if name else f"{len(tables.names)} tables"
            )
            say(f"Wrote {written} to {path}.")

    def _print(self, tables: Tables, aligned: bool) -> None:
        for i, name in enumerate(tables.names):
            if len(tables.names) > 1:
                print(("\n" if i else "") + printable(f"-- {name}"))
            if aligned:
                print(answer_text(tables._shown(name)))
            else:
                print_csv(tables._shown(name).table(self.intervals), sys.stdout)
        sys.stdout.flush()

    def _files(self, tables: Tables) -> dict[str, Path]:
        """A table in a folder has a file of its own there."""
        files = dict(self.paths)
        for path in filter(is_database, by_file(self.paths) if tables._is_synthetic else ()):
            for place, titles in tables._places(path).items():
                files.update(zip(titles, table_files(place, list(titles.values())).values(), strict=True))
        return files

    def _facts(self, tables: Tables) -> dict[str, Any]:
        """What the service would answer, except that a table which was written is named under `files`."""
        from dither._internal.remote.messages import Rows

        printed = (
            Rows.of(name, answer) for name, answer in tables._answers.items() if name not in self.paths
        )
        facts = {"tables": [rows.to_dict() for rows in printed], "files": self._files(tables)}
        if not isinstance(tables, Release):
            return facts
        return {
            "release": tables.label.release,
            "reused": tables.reused,
            **facts,
            "label": tables.label.to_dict(),
        }


def _report_databases(tables: Tables, path: Path) -> None:
    for place, titles in tables._places(path).items():
        sizes = (
            f"{title} ({counted(len(tables._table(name, False)), 'row')})" for name, title in titles.items()
        )
        say(f"Wrote {', '.join(sizes)} to {place}.")


def preview(plan: Plan, fresh: bool, as_json: bool) -> None:
    planned = plan._preview(fresh)
    print(planned.to_json() if as_json else planned.text())


def _model_output(project: Project, model: Path, outputs: Iterable[Path]) -> Path:
    """The model may go in the folder that the tables are about to make."""
    target = model.expanduser()
    new_folders = [path.resolve() for path in outputs if not path.suffix and not path.exists()]
    if target.suffix.lower() == ".json" and target.parent.resolve() in new_folders:
        project._require_not_own(target)
        return target
    return project._output(model, (".json",))


def run_plan(
    project: Project,
    plan: Plan,
    shared: Shared,
    *,
    paths: Mapping[str, Path] | None = None,
    intervals: bool = False,
    model: Path | None = None,
) -> None:
    """Check the outputs, then preview the plan, or release it and hand it over with its `model`."""
    paths = project._outputs(shared.output, plan) if paths is None else paths
    require_apart([*by_file(paths), model and _model_output(project, model, paths.values())])
    require_sheet_room(paths, plan)
    if shared.dry_run:
        return preview(plan, shared.fresh, shared.as_json)
    for path in paths.values():
        require_room(path if path.is_dir() else path.parent, plan._plan.size)
    with ExitStack() as undelivered:
        with progress_bar() as progress:
            release = undelivered.enter_context(
                plan._releasing(fresh=shared.fresh, notify=tell_steward, progress=progress)
            )
        Delivery(paths, intervals, shared.as_json, with_cost=True).deliver(release)
        if model:
            release.save_model(model)
            say(f"Wrote the model to {model}.")


def intervals_hint(how: str, what: str = "These figures") -> str:
    return f"{what} are without their 95% intervals. {how}, as NAME_low and NAME_high."


def summarise(release: Release, *, with_cost: bool = True, intervals: str = "") -> None:
    paid = (
        [(f"Release {release.label.release}", _cost(release))] if with_cost and release.label.release else []
    )
    if text := fields([*paid, *remarks(release), ("Intervals", intervals)]):
        say(f"\n{text}")


def _cost(release: Release) -> str:
    label = release.label
    if release.reused and not release._stored:
        cost = f"nothing more: these figures follow from its own, which cost {label.guarantee.loss}"
    elif release.reused:
        cost = f"nothing: this is the stored answer of {label.date!s:.10} (--fresh buys a new one)"
    elif release._resumed:
        cost = f"nothing more: it was paid for on {label.date!s:.10}, and is now finished"
    else:
        cost = (
            f"{label.guarantee.loss} for {label.unit.period}" if label.horizon else str(label.guarantee.loss)
        )
    if label.horizon:
        left = f"Over {label.horizon.span}, each {label.unit.name} has now lost {label.horizon.total.loss}"
    else:
        left = f"Left: {(label.budget.loss - label.total.loss).describe(down=True)}"
    return f"Cost {cost}. {left}."


def write_plot(figure: "Figure", output: Path, *, private: bool = False) -> None:
    from dither._internal.pages.figures import save

    save(figure, output.expanduser(), private=private)
    say(f"Wrote {output}.")
