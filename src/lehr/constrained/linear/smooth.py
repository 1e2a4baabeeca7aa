"""A local optimum of a quadratic form over reals, by SLSQP, L-BFGS-B or a trust-region method from SciPy."""

import contextlib
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.linear.calls import apart
from lehr.constrained.linear.highs import optimizers
from lehr.constrained.linear.restriction import jacobian
from lehr.constrained.rows import Vector
from lehr.run.budget import now
from lehr.run.interrupt import abandon_if_stopping

# SLSQP is dense: an iteration takes about this long for each of variables² × (variables + rows).
_DENSE_SECONDS, _LONGEST_DENSE_ITERATION = 1e-9, 0.05
_ITERATIONS, _TOLERANCE = 500, 1e-12


class _OutOfTime(Exception):
    pass


def local_seconds(form: StandardForm) -> float:
    """A rough time for `local_optimum`."""
    return 100 * (1e-3 + 1e-6 * form.nonzeros)


def local_optimum(form: StandardForm, start: Vector, deadline: float) -> Vector:
    """Where a descent from the start ends, or stands at the deadline. It may not be feasible."""
    optimize, problem = apart(optimizers), _SmoothProblem(form, start, deadline)
    size, height = len(problem.latest), len(problem.low)
    options: dict[str, Any] = {"jac": True, "bounds": optimize.Bounds(problem.lower, problem.upper)}
    if not height:
        options |= {"method": "L-BFGS-B", "options": {"maxiter": 4 * _ITERATIONS, "ftol": 1e-15, "gtol": _TOLERANCE}}
    elif _DENSE_SECONDS * size**2 * (size + height) <= _LONGEST_DENSE_ITERATION:
        options |= {"method": "SLSQP", "options": {"maxiter": _ITERATIONS, "ftol": _TOLERANCE}}
        options["constraints"] = problem.dense_constraints()
    else:
        rows = optimize.NonlinearConstraint(
            problem.sums, problem.low, problem.high, problem.jacobian, problem.curvature
        )
        options |= {"method": "trust-constr", "hess": problem.hessian, "constraints": rows}
        options["options"] = {"maxiter": _ITERATIONS, "gtol": _TOLERANCE, "barrier_tol": 1e-10, "xtol": 1e-10}
    # The state is judged afterwards. `catch_warnings` is not safe among threads.
    warnings.filterwarnings("ignore", "Singular Jacobian|Values in x were outside", module=r"scipy\.optimize|lehr\.")
    with contextlib.suppress(_OutOfTime), np.errstate(all="ignore"):
        problem.latest = optimize.minimize(problem.objective, problem.latest, callback=problem.note, **options).x
    values: Vector = problem.latest[: form.size]
    return values if np.isfinite(values).all() else start


class _SmoothProblem:
    """The form's variables, and then a slack for each side of a row that has a linear price."""

    def __init__(self, form: StandardForm, start: Vector, deadline: float) -> None:
        self._form, self._deadline, sums = form, deadline, form.sums(start)
        self._squared = [np.where(form.squared & (prices < np.inf), prices, 0) for prices in (form.under, form.over)]
        low = np.where((self._squared[0] > 0) | (form.under == 0), -np.inf, form.low)
        high = np.where((self._squared[1] > 0) | (form.over == 0), np.inf, form.high)
        under, over = np.flatnonzero((low > -np.inf) & (form.under < np.inf)), (high < np.inf) & (form.over < np.inf)
        eased, signs = np.r_[under, np.flatnonzero(over)], np.r_[np.ones(len(under)), -np.ones(over.sum())]
        self._prices, self._rows = np.r_[form.under[under], form.over[over]], np.isfinite(low) | np.isfinite(high)
        self._slacks = sparse.csr_array((signs, (eased, np.arange(len(eased)))), (len(low), len(eased)))
        self._scales = self._rows / form.largest
        self.low, self.high = (low / form.largest)[self._rows], (high / form.largest)[self._rows]
        self.lower, self.upper = np.r_[form.lower, 0 * self._prices], np.r_[form.upper, np.full(len(eased), np.inf)]
        self.latest = np.r_[start, np.maximum(np.r_[(low - sums)[under], (sums - high)[over]], 0)]
        # The methods' tolerances are absolute, and their first guess at the Hessian is the identity.
        sizes = np.r_[
            form.couplings.data, form.linear, self._prices, *(each * form.largest**2 for each in self._squared)
        ]
        self._unit = float(np.abs(sizes).max(initial=0)) or 1.0

    def note(self, point: Vector, *_: object) -> None:
        self.latest = point.copy()
        abandon_if_stopping()
        if now() >= self._deadline:
            raise _OutOfTime

    def objective(self, point: Vector) -> tuple[float, Vector]:
        form, state = self._form, point[: self._form.size]
        fields, (short, extra), (under, over) = form.couplings @ state, self._violations(state), self._squared
        energy = (form.linear + fields / 2) @ state + self._prices @ point[form.size :]
        energy += under @ short**2 + over @ extra**2
        gradient = form.linear + fields + 2 * (over * extra - under * short) @ jacobian(self._form, state)
        return energy / self._unit, np.r_[gradient, self._prices] / self._unit

    def hessian(self, point: Vector) -> sparse.csr_array:
        state = point[: self._form.size]
        slopes, (short, extra), (under, over) = jacobian(self._form, state), self._violations(state), self._squared
        steep = slopes.T @ sparse.diags_array(2 * (under * (short > 0) + over * (extra > 0))) @ slopes
        return self._padded(self._form.couplings + steep + self._bends(2 * (over * extra - under * short))) / self._unit

    def sums(self, point: Vector) -> Vector:
        size = self._form.size
        return ((self._form.sums(point[:size]) + self._slacks @ point[size:]) * self._scales)[self._rows]  # type: ignore[no-any-return]

    def jacobian(self, point: Vector) -> sparse.csr_array:
        slopes = sparse.hstack([jacobian(self._form, point[: self._form.size]), self._slacks])
        return sparse.csr_array(sparse.diags_array(self._scales) @ slopes)[self._rows]

    def curvature(self, _: Vector, multipliers: Vector) -> sparse.csr_array:
        weights = self._scales.copy()
        weights[self._rows] *= multipliers
        return self._padded(self._bends(weights))

    def dense_constraints(self) -> list[dict[str, Any]]:
        """As SLSQP takes them."""
        equal, limits, each = self.low == self.high, np.r_[self.low, -self.high], sparse.eye_array(len(self.low))
        both, unequal = sparse.vstack([each, -each], "csr"), np.isfinite(limits) & ~np.tile(equal, 2)
        return [
            {
                "type": kind,
                "fun": lambda point, picks, limits: picks @ self.sums(point) - limits,
                "jac": lambda point, picks, _: (picks @ self.jacobian(point)).toarray(),
                "args": (both[chosen], limits[chosen]),
            }
            for kind, chosen in (("eq", np.flatnonzero(equal)), ("ineq", np.flatnonzero(unequal)))
            if len(chosen)
        ]

    def _violations(self, state: Vector) -> tuple[Vector, Vector]:
        sums = self._form.sums(state)
        return np.maximum(self._form.low - sums, 0), np.maximum(sums - self._form.high, 0)

    def _bends(self, weights: Vector) -> sparse.csr_array:
        """The Hessian of a weighted total of the rows' sums."""
        form = self._form
        half = sparse.csr_array((weights @ form.products, tuple(form.pairs.T)), form.couplings.shape)
        return half + half.T

    def _padded(self, square: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array(sparse.block_diag([square, sparse.csr_array((len(self._prices),) * 2)]))
