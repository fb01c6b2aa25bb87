"""The models in the style of scikit-learn. `fit` takes names, since private rows are only ever read by the gate."""

import copy
import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from dither._internal.arrays import Floats
from dither._internal.core.release import Release, Tables
from dither._internal.errors import InputError
from dither._internal.files import Table
from dither._internal.files.read.foreign import origin_of
from dither._internal.kinds.fit.inference import Inference, weights_answer
from dither._internal.kinds.fit.input_rows import rows_for
from dither._internal.kinds.fit.plan import ANSWER
from dither._internal.kinds.fit.saved import Family, SavedFit
from dither._internal.postprocess.saved_model import read_model
from dither._internal.project import project as projects
from dither._internal.project.project import Project
from dither._internal.spec import Amount, PathLike

_PUBLIC = "dither.learn"  # the module that a pickle names


class _Private(BaseEstimator):  # type: ignore[misc]
    _family: ClassVar[Family]
    # These are not metadata of rows, so scikit-learn is to make no `set_fit_request` for them.
    __metadata_request__fit: ClassVar = dict.fromkeys(("columns", "drop", "weight", "yes"), UNUSED)

    coef_: Floats
    intercept_: Any  # a number for a linear model, and otherwise one for each row of `coef_`
    terms_: list[str]
    feature_names_in_: np.ndarray
    release_: Release  # not set by `load`

    def __init__(
        self,
        project: Project | PathLike | None = None,
        *,
        epsilon: Amount | None = None,
        rho: Amount | None = None,
        delta: Amount | None = None,
        intervals: bool = False,
    ) -> None:
        self.project, self.epsilon, self.rho, self.delta = project, epsilon, rho, delta
        self.intervals = intervals

    def __sklearn_clone__(self) -> Self:
        """A clone shares the project, which scikit-learn would copy with any rows that it holds in memory."""
        return type(self)(**self.get_params(deep=False))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self.project)] = self.project
        twin = type(self)()
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names the project's folder in place of the project, and holds the model as it is saved."""
        state = dict(super().__getstate__())
        if isinstance(self.project, Project):
            state["project"] = str(self.project.folder)
        if "_model" in state:
            state["_model"] = self._model.model_dump_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._model = SavedFit.parse(state["_model"], "The pickled model")

    def fit(
        self,
        X: str,
        y: str,
        *,
        columns: Sequence[str] = (),
        drop: Sequence[str] = (),
        weight: str | None = None,
        yes: bool = False,
    ) -> Self:
        """Pay for a model of the column `y` in the project's table `X`. The same request again is free.

        `weight` names a column of survey weights. `yes` goes on where the steward's check would stop, as for too few
        units.
        """
        if not (
            isinstance(self.project, Project | str | os.PathLike)
            and isinstance(X, str)
            and isinstance(y, str)
        ):
            raise InputError(
                "Give the estimator a project, and fit it by the names of a table and a column. "
                "For rows in memory, start with dither.init(frame, ...)."
            )
        cost: dict[str, Any] = {"epsilon": self.epsilon, "rho": self.rho, "delta": self.delta}
        project = self.project if isinstance(self.project, Project) else projects.open(self.project)
        plan = project.fit(
            X,
            y,
            model=self._family,
            columns=columns,
            drop=drop,
            intervals=self.intervals,
            weight=weight,
            **cost,
        )
        release = plan.release(yes=yes)
        if release._model is None:
            raise InputError(release.label.notes[0])
        self.release_ = release
        return self._adopt(SavedFit.parse(release._model, "The model"))

    def _adopt(self, model: SavedFit) -> Self:
        self._model = model
        if model.inference:
            coefficients = model.inference.coefficients
            self.terms_ = [each.term for each in coefficients[:: max(len(model.classes) - 1, 1)]][1:]
            self.coef_ = self._arranged([each.weight for each in coefficients], 0)[..., 1:]
        else:
            described = [
                (f"{term.name}: {value}", row) for term in model.terms for value, row in term.described()
            ]
            self.terms_ = [name for name, _ in described]
            weights = np.reshape([row for _, row in described], (-1, model.intercepts.size)).T
            self.coef_ = weights if model.classes else weights[0]
        self.intercept_ = model.intercepts.copy() if model.classes else model.intercepts[0]
        self.feature_names_in_ = np.array([term.name for term in model.terms], object)
        return self

    def _arranged(self, figures: Sequence[float | None], first_class: float = np.nan) -> Floats:
        """A figure for each coefficient, laid out as `coef_` is, but with the intercept's before the others."""
        classes = len(self._model.classes)
        rows = np.array(figures, float).reshape(-1, max(classes - 1, 1)).T
        return np.insert(rows, 0, first_class, axis=0) if classes > 2 else rows if classes else rows[0]

    def _rows(self, rows: Any) -> Table:
        check_is_fitted(self)
        return rows_for(self._model, origin_of(rows, "rows"))


class _NoIntervalsError(InputError, AttributeError):
    """It is an AttributeError as well, so that `hasattr` is false for what the model lacks."""


class _Regression(_Private):
    """With `intervals=True`. A figure that noise leaves unknown is NaN."""

    def _inference(self) -> Inference:
        check_is_fitted(self)
        if self._model.inference is None:
            raise _NoIntervalsError(
                "This model was fitted for prediction, so its weights have no standard errors. "
                "Give the estimator intervals=True and fit it again, which is a new charge."
            )
        return self._model.inference

    @property
    def bse_(self) -> Floats:
        """The standard errors of `coef_`."""
        return self._arranged([each.std_error for each in self._inference().coefficients])[..., 1:]

    @property
    def intercept_bse_(self) -> Any:
        return self._arranged([each.std_error for each in self._inference().coefficients]).T[0]

    @property
    def pvalues_(self) -> Floats:
        """For each of `coef_`, two-sided, against a weight of 0."""
        return self._arranged([each.p_value for each in self._inference().coefficients])[..., 1:]

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The low and the high end for each of `coef_`, along a last axis. Each interval misses with chance `alpha`."""
        if not 0 < alpha < 1:
            raise InputError(
                f"alpha is a chance between 0 and 1, such as 0.05 for 95% intervals, not {alpha}."
            )
        ends = zip(*(each.interval(alpha) for each in self._inference().coefficients), strict=True)
        return np.stack([self._arranged(end)[..., 1:] for end in ends], axis=-1)

    def cov_params(self) -> Floats:
        """The covariance of the weights, in the order of the rows of `summary`."""
        inference = self._inference()
        errors = np.array([each.std_error for each in inference.coefficients], float)
        return np.asarray(inference.correlations * np.outer(errors, errors))

    def summary(self) -> Tables:
        """The table that `dither fit --intervals` gives."""
        return Tables({ANSWER: weights_answer(self._inference().coefficients, bool(self._model.classes))})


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


class LinearRegression(RegressorMixin, _Regression):  # type: ignore[misc]
    __module__ = _PUBLIC
    _family = "linear"

    def predict(self, X: Any) -> np.ndarray:
        """For a frame or a file with the model's columns. Predictions are only as private as those rows."""
        rows = self._rows(X)
        return self._model.scores(rows)[:, 0]


class LogisticRegression(_Classifier, _Regression):
    __module__ = _PUBLIC
    _family = "logistic"


class NaiveBayes(_Classifier):
    __module__ = _PUBLIC
    _family = "naive-bayes"


def load(path: str | os.PathLike[str]) -> LinearRegression | LogisticRegression | NaiveBayes:
    """A fitted estimator, from a file that `save_model` wrote."""
    model = SavedFit.of(read_model(path), str(path))
    kinds = {kind._family: kind for kind in (LinearRegression, LogisticRegression, NaiveBayes)}
    return kinds[model.family](intervals=bool(model.inference))._adopt(model)
