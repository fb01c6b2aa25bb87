"""The models in the style of scikit-learn. `fit` takes names, since private rows are only ever read by the gate."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from dither._internal.arrays import Floats
from dither._internal.core.release import Release
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.fit.input_rows import rows_for
from dither._internal.kinds.fit.saved import Family, SavedFit
from dither._internal.postprocess.saved_model import read_model
from dither._internal.spec import Amount


class _Private(BaseEstimator):  # type: ignore[misc]
    _family: ClassVar[Family]
    # These are not metadata of rows, so scikit-learn is to make no `set_fit_request` for them.
    __metadata_request__fit: ClassVar = {"columns": UNUSED, "drop": UNUSED, "yes": UNUSED}

    coef_: Floats
    intercept_: Any  # a number for a linear model, and otherwise one for each row of `coef_`
    terms_: list[str]
    feature_names_in_: np.ndarray
    release_: Release  # not set by `load`

    def __init__(
        self,
        project: Any = None,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
    ) -> None:
        self.project, self.epsilon, self.rho, self.delta = project, epsilon, rho, delta

    def fit(
        self, X: str, y: str, *, columns: Sequence[str] = (), drop: Sequence[str] = (), yes: bool = False
    ) -> Self:
        """Pay for a model of the column `y` in the project's table `X`. The same request again is free.

        `yes` goes on where the steward's check would stop, as for too few units.
        """
        if not (self.project and isinstance(X, str) and isinstance(y, str)):
            raise InputError(
                "Give the estimator a project, and fit it by the names of a table and a column. "
                "For rows in memory, start with dither.init(frame, ...)."
            )
        cost = {"epsilon": self.epsilon, "rho": self.rho, "delta": self.delta}
        release = self.project.fit(X, y, model=self._family, columns=columns, drop=drop, **cost).release(
            yes=yes
        )
        if release._model is None:
            raise InputError(release.label.notes[0])
        self.release_ = release
        return self._adopt(SavedFit.parse(release._model, "The model"))

    def _adopt(self, model: SavedFit) -> Self:
        self._model = model
        described = [
            (f"{term.name}: {value}", row) for term in model.terms for value, row in term.described()
        ]
        self.terms_ = [name for name, _ in described]
        self.coef_ = np.reshape([row for _, row in described], (-1, model.intercepts.size)).T
        self.intercept_ = model.intercepts.copy()
        self.feature_names_in_ = np.array([term.name for term in model.terms], object)
        return self

    def _rows(self, rows: Any) -> Table:
        check_is_fitted(self)
        return rows_for(self._model, origin_of(rows, "rows"))


class _Classifier(ClassifierMixin, _Private):  # type: ignore[misc]
    classes_: np.ndarray

    def _adopt(self, model: SavedFit) -> Self:
        self.classes_ = model.labels
        return super()._adopt(model)

    def predict(self, X: Any) -> np.ndarray:
        """For a frame or a file with the model's columns. Predictions are only as private as those rows."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each of `classes_`, for each row."""
        rows = self._rows(X)
        return self._model.chances(rows)


class LinearRegression(RegressorMixin, _Private):  # type: ignore[misc]
    _family = "linear"

    def _adopt(self, model: SavedFit) -> Self:
        super()._adopt(model)
        self.intercept_, self.coef_ = self.intercept_[0], self.coef_[0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """For a frame or a file with the model's columns. Predictions are only as private as those rows."""
        rows = self._rows(X)
        return self._model.scores(rows)[:, 0]


class LogisticRegression(_Classifier):
    _family = "logistic"


class NaiveBayes(_Classifier):
    _family = "naive-bayes"


def load(path: str | os.PathLike[str]) -> LinearRegression | LogisticRegression | NaiveBayes:
    """A fitted estimator, from a file that `save_model` wrote."""
    model = SavedFit.of(read_model(path), str(path))
    kinds = {kind._family: kind for kind in (LinearRegression, LogisticRegression, NaiveBayes)}
    return kinds[model.family]()._adopt(model)
