"""From the weights of the design matrix to those that an analyst reads, and to a model that predicts.

Numbers go back to their own scale, and each level of a category is compared with a reference level. Every such weight
is a contrast: a sum of the design's weights. It is all post-processing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dither._internal.arrays import Floats
from dither._internal.kinds.fit.encoding import Encoding, Number, Variable
from dither._internal.kinds.fit.estimate import Estimate
from dither._internal.kinds.fit.inference import INTERCEPT, Coefficient, Inference
from dither._internal.kinds.fit.saved import SavedFit, Term, step_name
from dither._internal.spec import as_number


class _Contrast(NamedTuple):
    column: str
    value: str
    reference: str
    vector: Floats  # over one equation's weights
    informed: NDArray[np.bool_]  # for each score, whether the levels that it compares can support an interval
    is_slope: bool = False


class Contrasts:
    def __init__(self, encoding: Encoding, estimate: Estimate) -> None:
        self.encoding, self.estimate, target = encoding, estimate, encoding.target
        # For each score of the model, the sum of equations that gives it, and its name.
        if isinstance(target, Number):
            self.scores, self.outcomes, self.centre = np.array([[target.spread]]), [""], target.centre
        else:
            self.scores = target.indicators[1:] - target.indicators[0]
            self.outcomes, self.centre = target.names[1:], 0.0
        self.weights = self.scores @ estimate.weights.reshape(encoding.equations, -1)
        self.origin = self._origin()

    def _informed(self, place: int | None = None) -> NDArray[np.bool_]:
        """By level of the category in this place, or for all rows, and by score: whether there can be an interval."""
        rows = self.encoding.mean_rows(self.estimate.curvature.matrix, self.encoding.membership(place))
        lacking = ~self.estimate.informed(rows).reshape(self.encoding.equations, -1)
        return np.asarray(~(lacking.T @ (self.scores != 0).T))

    def _reference(self, place: int) -> int:
        """The first level, as is usual, unless it could support no interval."""
        return int(np.argmax(self._informed(place).sum(axis=1)))

    def _origin(self) -> Floats:
        """The row of the design in which every number is 0 and every category has its reference level."""
        row = self.encoding.mean_row.copy()
        for place, (feature, span) in enumerate(
            zip(self.encoding.features, self.encoding.spans, strict=True)
        ):
            if isinstance(feature, Number):
                row[span] = -feature.centre / feature.spread
            else:
                row[span] = feature.indicators[self._reference(place)]
        return row

    def _contrasts(self) -> Iterator[_Contrast]:
        encoding, overall = self.encoding, self._informed()[0]
        yield _Contrast(INTERCEPT, "", "", self.origin, overall)
        for place, (feature, span) in enumerate(zip(encoding.features, encoding.spans, strict=True)):
            axes = np.eye(self.origin.size)[span]
            if isinstance(feature, Number):
                yield _Contrast(
                    feature.name, step_name(feature.column.type), "", axes[0] / feature.spread, overall, True
                )
                continue
            informed, names, first = self._informed(place), feature.names, self._reference(place)
            vectors = (feature.indicators - feature.indicators[first]) @ axes
            for level, name in enumerate(names):
                if level != first:
                    yield _Contrast(
                        feature.name, name, names[first], vectors[level], informed[level] & informed[first]
                    )

    def inference(self) -> Inference:
        pairs = [(each, place) for each in self._contrasts() for place in range(len(self.scores))]
        vectors = np.array([np.kron(self.scores[place], each.vector) for each, place in pairs])
        weights = vectors @ self.estimate.weights
        weights[: len(self.scores)] += self.centre
        errors = self.estimate.errors(vectors)
        # The intercept extrapolates along every number, so it is no better known than their slopes.
        slopes = np.array([each.is_slope for each, _ in pairs])
        if np.isnan(errors[slopes]).any():
            errors[: len(self.scores)] = np.nan
        coefficients = []
        for (each, place), weight, error in zip(pairs, weights.tolist(), errors.tolist(), strict=True):
            known = np.isfinite(error) and each.informed[place]
            coefficients.append(
                Coefficient(
                    column=each.column,
                    value=each.value,
                    reference=each.reference,
                    outcome=self.outcomes[place],
                    weight=weight,
                    std_error=error if known else None,
                )
            )
        covariance = vectors @ self.estimate.covariance @ vectors.T
        deviations = np.sqrt(np.diag(covariance).clip(1e-300))
        correlations = (covariance / np.outer(deviations, deviations)).clip(-1, 1)
        return Inference(coefficients=coefficients, correlations=correlations)

    def _by_class(self, scores: Floats) -> Floats:
        """A saved model with over two classes has a score for the first as well."""
        return np.insert(scores, 0, 0, axis=-1) if len(self.scores) > 1 else scores

    def _term(self, feature: Variable, span: slice) -> Term:
        """A missing value, and one that has no level, count as typical."""
        weights, column = self.weights[:, span].T, feature.column
        typical = (feature.means - self.origin[span]) @ weights
        if isinstance(feature, Number):
            bounds = column.bounds and (
                float(as_number(column.bounds[0])),
                float(as_number(column.bounds[1])),
            )
            cells, slopes = np.array([0 * typical, typical]), weights[0] / feature.spread
            return Term(
                feature.name,
                column.type,
                [],
                np.zeros(1),
                self._by_class(cells),
                bounds,
                self._by_class(slopes),
            )
        cells = np.tile(typical, (feature.cells.size, 1))
        cells[: feature.units.size] = (feature.indicators - self.origin[span]) @ weights
        return Term(
            feature.name, column.type, feature.cells.listed.tolist(), np.zeros(1), self._by_class(cells)
        )

    def model(self) -> SavedFit:
        target = self.encoding.target
        return SavedFit(
            family="linear" if isinstance(target, Number) else "logistic",
            target=target.name,
            type=target.column.type,
            classes=[] if isinstance(target, Number) else target.cells.listed.tolist(),
            intercepts=self._by_class(self.weights @ self.origin + self.centre),
            terms=list(map(self._term, self.encoding.features, self.encoding.spans)),
            inference=self.inference(),
            seed=0,
        )
