"""The models in the style of scikit-learn. `fit` takes names, since private rows are only ever read by the gate."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from dither._internal.accounting import Amount
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.foreign import origin_of
from dither._internal.learn.classical.predicting import rows_for
from dither._internal.learn.classical.saved import Family, SavedFit
from dither._internal.relational import Floats
from dither._internal.release.saved import read_model


class _Private(BaseEstimator):  # type: ignore[misc]
    _family: ClassVar[Family]

    def __init__(
        self,
        project: Any = None,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
    ) -> None:
        self.project, self.epsilon, self.rho, self.delta = project, epsilon, rho, delta

    def fit(self, X: str, y: str, *, columns: Sequence[str] = (), drop: Sequence[str] = ()) -> Self:
        """Pay for a model of the column `y` in the project's table `X`. The same request again is free."""
        if not (self.project and isinstance(X, str) and isinstance(y, str)):
            raise InputError(
                "Give the estimator a project, and fit it by the names of a table and a column. "
                "For rows in memory, start with dither.init(frame, ...)."
            )
        cost = {"epsilon": self.epsilon, "rho": self.rho, "delta": self.delta}
        release = self.project.fit(X, y, model=self._family, columns=columns, drop=drop, **cost).release()
        if release._model is None:
            raise InputError(release.label.notes[0])
        self.release_ = release
        return self._adopt(SavedFit.parse(release._model, "The model"))

    def _adopt(self, model: SavedFit) -> Self:
        self._model, table = model, model.coefficients()
        weights = table["weight"].data.reshape(-1, model.intercepts.size).T
        named = zip(*(table[title].data[:: len(weights)] for title in ("column", "value")), strict=True)
        self.terms_ = [f"{column}: {value}" for column, value in named][1:]
        self.intercept_, self.coef_ = weights[:, 0], weights[:, 1:]
        self.feature_names_in_ = np.array([term.name for term in model.terms], object)
        if model.classes:
            self.classes_ = model.labels
        else:
            self.intercept_, self.coef_ = self.intercept_[0], self.coef_[0]
        return self

    def _rows(self, rows: Any) -> Table:
        check_is_fitted(self)
        return rows_for(self._model, origin_of(rows, "rows"))

    def predict(self, X: Any) -> np.ndarray:
        """For a frame or a file with the model's columns. Predictions are only as private as those rows."""
        rows = self._rows(X)
        return (
            self.classes_[self._model.chances(rows).argmax(axis=1)]
            if self._model.classes
            else self._model.scores(rows)[:, 0]
        )


class _Classifier(ClassifierMixin, _Private):  # type: ignore[misc]
    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self._model.chances(rows)


class LinearRegression(RegressorMixin, _Private):  # type: ignore[misc]
    _family = "linear"


class LogisticRegression(_Classifier):
    _family = "logistic"


class NaiveBayes(_Classifier):
    _family = "naive-bayes"


def load(path: str | os.PathLike[str]) -> _Private:
    """A fitted estimator, from a file that `save_model` wrote."""
    model = SavedFit.of(read_model(path), str(path))
    kinds = {kind._family: kind for kind in (LinearRegression, LogisticRegression, NaiveBayes)}
    return kinds[model.family]()._adopt(model)
