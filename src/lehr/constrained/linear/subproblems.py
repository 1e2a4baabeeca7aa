"""Walks whose one step solves sub-problems, and keeps the best state that comes of them."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lehr.base.errors import UnboundedError
from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Walk
from lehr.constrained.linear import highs, proofs
from lehr.constrained.linear.calls import apart
from lehr.constrained.linear.neighbourhoods import covering
from lehr.constrained.linear.program import LinearProgram, factors, linearised, nonlinear_pairs
from lehr.constrained.linear.relaxation import Relaxation, relaxation
from lehr.constrained.linear.restriction import Restriction, restricted
from lehr.constrained.linear.smooth import local_optimum, local_seconds
from lehr.constrained.rows import Vector
from lehr.run.budget import now

# Energies count as equal within HiGHS's absolute gap, or this share of their size.
_ABSOLUTE_GAP, _RELATIVE_GAP, _ROUNDING = 1e-6, 1e-9, 1e-13
_OPTIMISM, _NEAR_TIE = 4, 1e-4


class Allowance:
    """Seconds to spend: of the clock, or of estimated work."""

    def __init__(self, seconds: float, *, timed: bool) -> None:
        self.timed, self.deadline, self._work = timed, now() + seconds if timed else math.inf, seconds

    @property
    def left(self) -> float:
        return self.deadline - now() if self.timed else self._work

    @property
    def time_limit(self) -> float:
        return self.deadline - now()

    def charge(self, work: float) -> None:
        self._work -= work


class Incumbent(NamedTuple):
    violation: float
    energy: float
    state: Vector


class SubproblemWalk(Walk):
    """The base of the walks that call HiGHS.

    Args:
        judge: The true form, if `form` only stands in for it.

    Attributes:
        step: What every energy is a multiple of, or 0.
        bound: As a heuristic's.
        closed: Whether HiGHS has solved the whole form, though its word may not count as proof.
        too_slow: A floor on the estimate for polishing, once an LP has run out of time.
    """

    too_slow = 0.0

    def __init__(self, form: StandardForm, step: float, judge: StandardForm | None = None) -> None:
        self._judge = judge
        self.form, self.step, self.bound, self.closed = form, step, -math.inf, False
        self.incumbent = Incumbent(math.inf, math.inf, np.zeros(0))
        self._near_ties: list[Vector] = []
        self._calls, self._seconds, self._checks_rays = 0, 0.0, not judge and proofs.may_be_unbounded(form)

    def prepare(self, state: NDArray[Any], allowance: Allowance, rng: np.random.Generator) -> None:
        """For the next stage."""
        self.allowance, self.rng, self._seconds = allowance, rng, allowance.left
        self.consider(state)

    @property
    def step_seconds(self) -> float:
        return min(max(self._seconds, 1e-3), 1.0)

    @property
    def energy(self) -> float:
        violation, energy, _ = self.incumbent
        return math.inf if violation else energy

    @property
    def best(self) -> float:
        violation, energy, state = self.incumbent
        return math.inf if violation else float(self._judge.scores(state[None])[1][0]) if self._judge else energy

    @property
    def evaluations(self) -> int:
        return self._calls

    def found(self) -> NDArray[Any]:
        return np.array([self.incumbent.state, *self._near_ties])

    def advance(self, first: int, last: int, total: int) -> bool:
        if first < last:
            self.work()
            self.check_rays()
        return True

    def work(self) -> None:
        raise NotImplementedError

    def consider(self, state: NDArray[Any]) -> Incumbent:
        """Scores a state, and keeps it if it is no worse."""
        (violation,), (energy,) = self.form.scores(state[None])
        scored = Incumbent(float(violation), float(energy), state.astype(np.float64))
        if scored[:2] <= self.incumbent[:2]:
            self.incumbent = scored
        elif not violation and 0 < energy - self.energy < _NEAR_TIE * (1 + abs(energy)) and not self.form.integer.all():
            # The incumbent may be ahead only by its use of tolerances.
            self._near_ties = [scored.state]
        return scored

    def check_rays(self) -> None:
        if self._checks_rays and self.energy < math.inf:
            form, pairs = self.form, factors(self.form)
            held = covering(pairs, np.isinf(form.upper - form.lower), self.rng)
            if proofs.is_unbounded(form, self.incumbent.state, held, self.allowance.time_limit + 1):
                raise UnboundedError(
                    "the objective is unbounded: some variables can improve it without end; "
                    "give them bounds, or add the constraint that is missing"
                )
            self._checks_rays = len(pairs) > 0

    def gap(self, energy: float) -> float:
        """By how much another energy must be less to be better."""
        form = self.form
        prices = np.r_[form.under[form.soft], form.over[form.soft]]
        unit = highs.cost_unit(np.r_[form.linear, form.couplings.data, prices[prices < np.inf]])
        return self.step / 2 or _ABSOLUTE_GAP * unit + _RELATIVE_GAP * abs(energy)

    def charged(self, answer: highs.HighsAnswer) -> highs.HighsAnswer:
        self._calls += 1
        self.allowance.charge(answer.work)
        return answer

    def polish(self, state: Vector) -> None:
        """Finds the best reals for a state's integers, or else those that break the rows least."""
        form = self.form
        part = restricted(form, np.where(form.integer, state, form.lower), np.where(form.integer, state, form.upper))
        if not len(part.free) or (part.broken and self.energy < math.inf):
            return
        program = None if len(nonlinear_pairs(part.form)) else linearised(part.form)
        exact = program and not (part.form.squared & part.form.soft).any()
        if program and self._affords(highs.lp_seconds(program.matrix)):
            answer = self.charged(highs.solve_lp(program, self.allowance.time_limit))
            if form.integer.any() or not exact:
                state = state if answer.values is None else self.consider(part.whole(answer.values)).state
            else:
                self.conclude(part, program, answer)
            if not answer.closed and self.allowance.time_limit <= 0:
                self.too_slow = 2 * _OPTIMISM * self._seconds
            elif answer.values is None and self.energy == math.inf:
                self._repair_reals(part)
        if not exact and self._affords(local_seconds(part.form)):
            self._calls += 1
            self.allowance.charge(local_seconds(part.form))
            self.consider(part.whole(local_optimum(part.form, state[part.free], self.allowance.deadline)))

    def conclude(self, part: Restriction, program: LinearProgram, answer: highs.HighsAnswer) -> None:
        """Takes in the answer to a program that holds every state better than the incumbent."""
        self.take(part, answer)
        trusted = proofs.is_well_scaled(program, self.step)
        if self.energy < math.inf:
            # HiGHS may owe a lower cost to its tolerances, as with an integer of 1e-6 beside a large coefficient.
            agrees = self.energy - (self.step / 2 or 2 * self.gap(self.energy)) < answer.cost + part.offset
            # An LP has no cutoff, so it must have an optimum.
            if answer.closed and agrees and (answer.values is not None or program.integer.any()):
                self.close(trusted=trusted)
        elif answer.values is None and (answer.closed or self._checks_rays) and self.allowance.left > 0:
            second = self.charged(self._second_opinion(part, program))
            self.take(part, second)
            if second.closed and second.values is None:
                self.close(trusted=trusted)

    def close(self, *, trusted: bool) -> None:
        """Nothing is better than the incumbent, or nothing is feasible."""
        self.closed = True
        if trusted:
            self.bound = self.energy if self.step else self.energy + _ROUNDING * abs(self.energy)

    def take(self, part: Restriction, answer: highs.HighsAnswer) -> None:
        if answer.values is not None:
            self.consider(part.whole(answer.values))

    def _second_opinion(self, part: Restriction, program: LinearProgram) -> highs.HighsAnswer:
        """On whether anything is feasible: with the rows' own tolerances, and without HiGHS's presolve."""
        slack = np.r_[part.form.tolerance, np.zeros(len(program.low) - len(part.form.low))]
        eased = program._replace(costs=0 * program.costs, low=program.low - slack, high=program.high + slack)
        nodes = None if self.allowance.timed else max(highs.nodes_within(program.matrix, self.allowance.left), 1)
        return highs.solve_milp(eased, nodes=nodes, seconds=self.allowance.time_limit, presolve=False)

    def _repair_reals(self, part: Restriction) -> None:
        program = linearised(elastic(part.form, np.ones(len(part.form.low), np.bool_)))
        self.take(part, self.charged(highs.solve_lp(program, self.allowance.time_limit)))

    def _affords(self, seconds: float) -> bool:
        """The clock will cut short what was underestimated, so then more is risked."""
        return self.allowance.left * (_OPTIMISM if self.allowance.timed else 1) > max(seconds, self.too_slow)


class PolishingWalk(SubproblemWalk):
    """Polishes one state. It is not `finished` if it ran out of time, or could not begin."""

    def __init__(self, form: StandardForm, start: NDArray[Any], too_slow: float) -> None:
        super().__init__(form, 0.0)
        self.start, self.too_slow, self.finished = start.astype(np.float64), too_slow, False

    def work(self) -> None:
        self.polish(self.start)
        self.finished = self.allowance.time_limit > 0 and (self._calls > 0 or bool(self.form.integer.all()))


class RelaxationWalk(SubproblemWalk):
    """Solves the root relaxation.

    Attributes:
        seconds: How long that took, by the clock or by estimate.
    """

    relaxed: Relaxation | None = None
    seconds = 0.0

    def work(self) -> None:
        apart(highs.optimizers)
        began, self._calls = now(), 1
        self.relaxed = relaxation(self.form, self.allowance.time_limit)
        self.seconds = now() - began if self.allowance.timed else highs.lp_seconds(self.form.matrix)
        if self.relaxed:
            self.bound = proofs.rounded_up(self.relaxed.bound, self.step)
            values = np.where(self.form.integer, np.rint(self.relaxed.values), self.relaxed.values)
            self.consider(np.clip(values, self.form.lower, self.form.upper))


def elastic(form: StandardForm, rows: NDArray[np.bool_]) -> StandardForm:
    """The form whose energy is the violation of these hard rows. The other hard rows stay so."""
    prices = np.where(rows, 1 / form.largest, np.inf)
    return dataclasses.replace(
        form,
        linear=0 * form.linear,
        couplings=sparse.csr_array(form.couplings.shape),
        under=np.where(np.isinf(form.under), prices, 0),
        over=np.where(np.isinf(form.over), prices, 0),
        squared=np.zeros(len(rows), np.bool_),
    )
