"""The plan for a synthetic copy of one table.

Privacy. The argument is in `table_fit`. Rows come from the saved model alone, and their number is a noisy count unless
the user gave one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dither._internal.binning import discovery
from dither._internal.core.mechanisms import Meter
from dither._internal.core.ownership import PrivateData
from dither._internal.core.release import Outcome, Progress
from dither._internal.files.write import DATABASE_SUFFIXES
from dither._internal.kinds.synth.saved import SavedModel
from dither._internal.kinds.synth.table_fit import TableFit
from dither._internal.postprocess.drawn_rows import DrawingPlan


@dataclass(frozen=True, kw_only=True)
class SynthPlan(DrawingPlan):
    kind = "synth"
    model_type = SavedModel

    table: str
    fit: TableFit
    suffixes: Sequence[str] = DATABASE_SUFFIXES

    def run(self, data: PrivateData, meter: Meter, progress: Progress) -> Outcome:
        generator, fit = meter.public_generator(), self.fit
        progress("Reading rows", 0)
        records = data.records(self.table, fit.columns, fit.weight[0] if fit.weight else None)
        discovery.concentrate(meter, fit.columns)
        fitted = fit.run(records, meter, generator, progress)
        if fitted.withheld:
            return Outcome({}, notes=fitted.notes, withheld=True)
        progress("Writing rows", 1)
        notes = [*self.notes, *fitted.notes]
        return Outcome(self.drawn(fitted.model), fitted.accuracy, notes, model=fitted.model.model_dump_json())
