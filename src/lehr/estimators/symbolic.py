"""`SymbolicRegressor` and `SymbolicClassifier`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from lehr.estimators.conventions import PlotPath, Timed, pass_on_ctrl_c, seed_of, threads_of, undone_on_error
from lehr.estimators.features import design_matrix, training_columns
from lehr.probit.design import Design
from lehr.run.calls import CheckpointPath
from lehr.symbolic.evolution import Found
from lehr.symbolic.formula import Formula
from lehr.symbolic.models import class_chances, find_dichotomizers, predicted
from lehr.symbolic.operators import FOR_CLASSES, FOR_NUMBERS
from lehr.symbolic.search import Settings, find_formulas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Symbolic(Timed):
    _usual_operators: Sequence[str]

    def __init__(
        self,
        seconds: float | None = None,
        *,
        operators: Any = None,
        max_size: int = 72,
        max_depth: int = 16,
        steps: int | None = None,
        islands: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.seconds, self.operators, self.max_size, self.max_depth = seconds, operators, max_size, max_depth
        self.steps, self.islands, self.random_state, self.n_jobs = steps, islands, random_state, n_jobs

    def _settings(self, checkpoint: CheckpointPath, executor: Any) -> Settings:
        operators = self._usual_operators if self.operators is None else self.operators
        limits = {"seconds": self.seconds, "steps": self.steps, "threads": threads_of(self.n_jobs)}
        return Settings.checked(
            operators,
            self.max_size,
            self.max_depth,
            self.islands,
            seed_of(self.random_state),
            checkpoint,
            executor,
            **limits,
        )

    def _learn_columns(self, X: Any, y: Any) -> tuple[NDArray[np.float64], NDArray[Any]]:
        names, columns, y = training_columns(self, X, y)
        self._design = Design.of(names, columns)
        return self._design.matrix(columns, len(y)).T, y

    def _variables(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "seed_")
        return design_matrix(self, X, self._design).T

    def _finish(self, found: Sequence[Found]) -> Self:
        self.seed_, self.evaluations_ = found[0].seed, sum(each.evaluations for each in found)
        pass_on_ctrl_c(*(each.stop for each in found))
        return self


class SymbolicRegressor(RegressorMixin, _Symbolic):  # type: ignore[misc]
    """Finds a formula for a column of numbers, by genetic programming (Koza, 1992). It stops early at an exact fit.

    Args:
        seconds: A time limit. With neither this nor `steps`, the search takes up to about 5 s on two cores.
        operators: Names, such as "+ - * / sin", and your own functions of one or two NumPy arrays.
        max_size, max_depth: The most nodes in a formula, and the most levels below its outer scale and shift.
        steps: A limit that a seed repeats, in units of work that take an island about a hundredth of a second.
        islands: How many populations; by default 2, or under a time limit one for each thread or worker.
        random_state: A seed. By default one is drawn.
        n_jobs: How many threads to use; by default, one for each core.

    Attributes:
        formula_: The formula that predicts. It prints as text, and has `size` and `score`.
        front_: The best formula of each size that beats all smaller ones.
        stop_: "target" after an exact fit, and otherwise "done" or "time".

    >>> X = np.random.default_rng(0).uniform(1, 5, (100, 2))
    >>> SymbolicRegressor().fit(X, 3 * X[:, 0] / np.sqrt(X[:, 1]) + 1).formula_
    3*x0/sqrt(x1) + 1
    """

    _usual_operators = FOR_NUMBERS

    def fit(self, X: Any, y: Any, *, checkpoint: CheckpointPath = None, executor: Any = None) -> Self:
        """`checkpoint` and `executor` are as in `lehr.solve`."""
        with undone_on_error(self, "front_"):
            settings = self._settings(checkpoint, executor)
            columns, y = self._learn_columns(X, y)
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
            found = find_formulas(self._design.names, columns, y, settings)
            self.formula_, self.front_, self.stop_ = found.best, found.front, found.stop
        return self._finish([found])

    def predict(self, X: Any, formula: Formula | None = None) -> NDArray[np.float64]:
        """The values of `formula_`, or of another of the front."""
        columns = self._variables(X)
        return predicted(self.formula_ if formula is None else formula, columns)

    def to_sympy(self) -> Any:
        check_is_fitted(self, "seed_")
        return self.formula_.to_sympy()

    def to_latex(self) -> str:
        check_is_fitted(self, "seed_")
        return self.formula_.to_latex()

    def to_lisp(self) -> str:
        check_is_fitted(self, "seed_")
        return self.formula_.to_lisp()

    def plot(self, path: PlotPath = None, X: Any = None, y: Any = None) -> "Figure":
        """Draw the front, and beside it the fit to some rows if they are given."""
        from lehr.plots.formulas import plot_formulas

        check_is_fitted(self, "seed_")
        return plot_formulas(
            {"": (self.formula_, self.front_)}, None if X is None else (np.ravel(y), self.predict(X)), path
        )


class SymbolicClassifier(ClassifierMixin, _Symbolic):  # type: ignore[misc]
    """Evolves a dichotomizer for each class: a formula for its log odds against the rest, above 0 where it is likelier.

    It takes `SymbolicRegressor`'s arguments. The usual operators are arithmetic and logical ones.

    Attributes:
        formulas_, fronts_: A formula and a front for each of `classes_`.
    """

    _usual_operators = FOR_CLASSES

    def fit(self, X: Any, y: Any, *, checkpoint: CheckpointPath = None, executor: Any = None) -> Self:
        """`checkpoint` and `executor` are as in `lehr.solve`."""
        with undone_on_error(self, "fronts_"):
            settings = self._settings(checkpoint, executor)
            columns, y = self._learn_columns(X, y)
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            found = find_dichotomizers(self._design.names, columns, codes, settings)
            self.formulas_, self.fronts_ = [each.best for each in found], [each.front for each in found]
        return self._finish(found)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each formula's values, or with two classes the second's."""
        columns = self._variables(X)
        if len(self.classes_) == 2:
            return predicted(self.formulas_[1], columns)
        return np.column_stack([predicted(formula, columns) for formula in self.formulas_])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        odds = self.decision_function(X)
        return class_chances([-odds, odds] if odds.ndim == 1 else odds.T)

    def predict(self, X: Any) -> NDArray[Any]:
        odds = np.nan_to_num(self.decision_function(X), nan=-np.inf)
        return self.classes_[1 * (odds > 0) if odds.ndim == 1 else odds.argmax(axis=1)]  # type: ignore[no-any-return]

    def to_sympy(self) -> list[Any]:
        check_is_fitted(self, "seed_")
        return [formula.to_sympy() for formula in self.formulas_]

    def plot(self, path: PlotPath = None) -> "Figure":
        """Draw each class's front."""
        from lehr.plots.formulas import plot_formulas

        check_is_fitted(self, "seed_")
        return plot_formulas(
            dict(zip(map(str, self.classes_), zip(self.formulas_, self.fronts_, strict=True), strict=True)), None, path
        )
