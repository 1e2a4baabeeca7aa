"""Adaptive large-neighbourhood search, whose sub-problems go to HiGHS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lehr.constrained.form import StandardForm
from lehr.constrained.linear import highs
from lehr.constrained.linear.neighbourhoods import (
    Mask,
    Neighbourhood,
    RowGraph,
    cheapness,
    covering,
    foremost,
    fractional,
    propagated,
)
from lehr.constrained.linear.program import linearised, nonlinear_pairs
from lehr.constrained.linear.relaxation import Relaxation
from lehr.constrained.linear.restriction import Restriction, restricted
from lehr.constrained.linear.subproblems import Incumbent, SubproblemWalk, elastic
from lehr.constrained.rows import Vector

_FIRST_SECONDS, _MOST_SECONDS, _SLOWING, _LEAST_SECONDS = 0.12, 1.5, 1.06, 0.01
_FIRST_NONZEROS, _FIRST_SHARE, _FIRST_RATE, _LEAST_RATE = 4000, 0.3, 0.7, 0.15
# Cutting a smaller part out of the form would take longer than solving it.
_LEAST_FIRST_SHARE = 0.015
_LEAST_WEIGHT, _DECAY, _LEAST_REPAIR = 0.15, 0.7, 1e-3
_CUTTING_SECONDS, _CUTTING_SECONDS_EACH, _RINS_SHARE = 4e-3, 5e-8, 0.7
# With more coefficients on reals than this, only those near the free integers are free.
_MOST_REAL_NONZEROS = 40_000
# A sub-problem may have this many times the coefficients that are estimated to fit, as presolve removes many.
_OVERSIZE, _UNTIMED_OVERSIZE = 30, 3
# A dive has a few variables for each row, and rounds one in so many of the fractions at a time.
_DIVE_CORE, _DIVE_BATCHES, _MOST_DIVE_LPS = 4, 40, 20
_LPS_FOR_THE_WHOLE, _WHOLE_PER_CLOSED, _WHOLE_NONZEROS_A_SECOND, _FEW_INTEGERS = 8, 2, 12_000, 200
_NEEDING_THE_RELAXATION = Neighbourhood.CORE, Neighbourhood.DIVE


@dataclass
class NeighbourhoodRecord:
    """How a kind of neighbourhood has done.

    Attributes:
        share: Its size, which grows while HiGHS closes it quickly, by a factor of 1 + `rate`.
        due: The seconds that it has had, each divided by its `weight` at the time. The least goes next.
    """

    share: float
    due: float = 0.0
    rate: float = _FIRST_RATE
    weight: float = 1.0
    grew: bool | None = None

    def resize(self, *, grows: bool, times: int = 1) -> None:
        if self.grew is not None and grows != self.grew:
            self.rate = max(self.rate * _DECAY, _LEAST_RATE)
        odds = self.share / (1 - self.share) * (1 + self.rate) ** (times if grows else -times)
        self.share, self.grew = min(odds / (1 + odds), 0.99), grows


def has_many_reals(form: StandardForm) -> bool:
    return bool(np.count_nonzero(~form.integer[form.matrix.indices]) > _MOST_REAL_NONZEROS)


def first_records(form: StandardForm) -> dict[Neighbourhood, NeighbourhoodRecord]:
    share = min(max(_FIRST_NONZEROS / form.nonzeros, _LEAST_FIRST_SHARE), _FIRST_SHARE)
    return {kind: NeighbourhoodRecord(_FIRST_SHARE if kind == Neighbourhood.DIVE else share) for kind in Neighbourhood}


class NeighbourhoodWalk(SubproblemWalk):
    """Solves sub-problems until its allowance is spent. The first of the walks also tries the whole form.

    Attributes:
        relaxed: The root relaxation, and `lp_seconds` the time that it took.
        records: Those of the neighbourhoods.
        elites: The pool's states when the stage began.
        peers: In a timed turn, the stage's walks, whose incumbents it takes up.
        whole_share: The part of its allowance that it may give to the whole form.
    """

    def __init__(self, form: StandardForm, step: float, judge: StandardForm | None, graph: RowGraph) -> None:
        super().__init__(form, step, judge)
        self._graph, self._nonlinear = graph, nonlinear_pairs(form)
        self._many_reals = has_many_reals(form)
        self.records = first_records(form)
        self._limit, self._tries, self._dives, self._largest_closed = _FIRST_SECONDS, 0, 0, 0
        self._whole_seconds, self._whole_size = 0.0, math.inf
        self.relaxed: Relaxation | None = None
        self.peers: Sequence[NeighbourhoodWalk] = ()
        self.elites = np.zeros((0, form.size))
        self.lp_seconds, self.whole_share, self.goal = math.inf, 0.0, -math.inf

    def work(self) -> None:
        while self.allowance.left > _LEAST_SECONDS:
            self.incumbent = min((walk.incumbent for walk in (self, *self.peers)), key=lambda each: each[:2])
            if self.best <= self.goal or any(walk.closed for walk in (self, *self.peers)):
                return
            if self.energy < math.inf and not len(self._nonlinear):
                self.check_rays()
            bounds = self.relaxed.narrowed(self.form, self._cutoff()) if self.relaxed else None
            lower, upper = bounds or (self.form.lower, self.form.upper)
            if not self._try_whole(lower, upper):
                self._try_neighbourhood(lower, upper)

    def take(self, part: Restriction, answer: highs.HighsAnswer) -> None:
        """Rounding may have broken a row, and not all reals may have been at their best."""
        if answer.values is not None:
            before, found = self.incumbent, self.consider(part.whole(answer.values))
            rough = found.violation or before.violation or len(self._nonlinear) or self.form.squared.any()
            if rough and part.form.integer.any() and (before.violation or found.energy < before.energy):
                self.polish(found.state)

    def _cutoff(self) -> float:
        """The most energy that a better state has."""
        return self.energy - (0.99 * self.step or self.gap(self.energy)) if self.energy < math.inf else math.inf

    def _try_whole(self, lower: Vector, upper: Vector) -> bool:
        """It is worth another try with twice the time, or half the size."""
        form, seconds = self.form, self.whole_share * self.allowance.left
        size = int((lower < upper)[form.matrix.indices].sum()) + 1
        lp_seconds = min(self.lp_seconds * size / (form.matrix.nnz + 1), highs.lp_seconds(form.matrix))
        # HiGHS takes long to get going on a large form, so unless there is time, smaller ones must have gone well.
        hopeful = size <= max(
            _FIRST_NONZEROS, _WHOLE_NONZEROS_A_SECOND * seconds, _WHOLE_PER_CLOSED * self._largest_closed
        )
        hopeful |= bool(np.count_nonzero(form.integer & (lower < upper)) <= _FEW_INTEGERS)
        hopeful |= self.energy == math.inf and self._tries >= len(Neighbourhood) / 2
        if len(self._nonlinear) or seconds < _LPS_FOR_THE_WHOLE * lp_seconds or not hopeful:
            return False
        if seconds < 2 * self._whole_seconds and 2 * size > self._whole_size:
            return False
        self._whole_seconds, self._whole_size = seconds, size
        self._solve(restricted(form, lower, upper), seconds, whole=True)
        return True

    def _try_neighbourhood(self, lower: Vector, upper: Vector) -> None:
        before, left = self.incumbent, self.allowance.left
        kind = min(filter(self._suits, Neighbourhood), key=lambda kind: self.records[kind].due)
        record, repairs = self.records[kind], bool(before.violation) and kind not in _NEEDING_THE_RELAXATION
        # Walks may share their records, and should not all choose alike.
        record.due += _LEAST_SECONDS
        if kind == Neighbourhood.DIVE:
            part = self._dive(lower, upper, record.share)
        else:
            part = self._around(kind, lower, upper, record.share, repairs=repairs)
        limit = max(self._limit, 2 * self.lp_seconds if kind in _NEEDING_THE_RELAXATION else 0)
        seconds, began = min(limit, self.allowance.left), self.allowance.left
        closed = self._solve(part, seconds, repairs=repairs)
        self.allowance.charge(_CUTTING_SECONDS + _CUTTING_SECONDS_EACH * self.form.nonzeros)
        if closed and kind in (Neighbourhood.CORE, Neighbourhood.INDUCED):
            self._largest_closed = max(self._largest_closed, part.form.matrix.nnz)
        if closed and began - self.allowance.left < limit / 2:
            record.resize(grows=True, times=1 + (began - self.allowance.left < limit / 8))
        elif not closed and seconds > limit / 2:
            record.resize(grows=False)
        self._credit(record, before, left - self.allowance.left)

    def _credit(self, record: NeighbourhoodRecord, before: Incumbent, seconds: float) -> None:
        """What improves gets more turns, and while nothing does, sub-problems get more time."""
        nearer = self.incumbent.violation < (1 - _LEAST_REPAIR) * before.violation
        if nearer or self.energy < before.energy - self.gap(before.energy):
            record.weight, self._limit = 1.0, max(self._limit / _SLOWING, _FIRST_SECONDS)
        else:
            record.weight = max(_DECAY * record.weight, _LEAST_WEIGHT)
            self._limit = min(self._limit * _SLOWING ** (seconds / self._limit), _MOST_SECONDS)
        record.due += seconds / record.weight
        self._tries += 1

    def _suits(self, kind: Neighbourhood) -> bool:
        if kind == Neighbourhood.DIVE:
            return self.relaxed is not None and self.lp_seconds < self.allowance.left
        if kind == Neighbourhood.CORE:
            return self.relaxed is not None
        return kind in (Neighbourhood.GROWN, Neighbourhood.RELEASED) or self.energy < math.inf

    def _around(self, kind: Neighbourhood, lower: Vector, upper: Vector, share: float, *, repairs: bool) -> Restriction:
        form, rng, state, relaxed = self.form, self.rng, self.incumbent.state, self.relaxed
        # Reduced-cost fixing may exclude the state's own values, but the neighbourhood must have room to leave them.
        strays, cheap = (state < lower) | (state > upper), cheapness(relaxed, form.size, rng)
        movable, used = form.integer & ((lower < upper) | strays), state != np.clip(0, form.lower, form.upper)
        if kind == Neighbourhood.CORE:
            assert relaxed
            loose = fractional(form, relaxed.values)
            state = np.clip(np.where(form.integer, np.rint(relaxed.values), relaxed.values), lower, upper)
            free = loose | foremost(cheap, movable & ~loose, share)
        elif kind == Neighbourhood.INDUCED:
            other = relaxed.values if relaxed and rng.random() < _RINS_SHARE else rng.choice(self.elites)
            differs = form.integer & (np.abs(other - state) > 0.01)
            near = self._graph.grown(differs, form.size, rng).argsort().argsort() / form.size
            free = foremost(np.where(differs, 1 + near, cheap), movable, share)
        elif kind == Neighbourhood.ROWS:
            free = foremost(self._graph.grouped(self._graph.by_rows(rng)), movable, share)
        else:
            near = self._graph.grown(self._seeds(used), int(4 * share * form.size), rng)
            if kind == Neighbourhood.GROWN:
                free = foremost(self._graph.grouped(near), movable, share)
            else:
                free = foremost(near, movable & used, share) | (movable & ~used)
        free |= self._reals_near(free, share)
        free &= ~covering(self._nonlinear, free, rng)
        lower, upper = np.where(free, lower, state), np.where(free, upper, state)
        return restricted(form, *((lower, upper) if repairs else propagated(form, lower, upper)))

    def _seeds(self, used: Mask) -> Mask:
        """The variables of broken rows if there are any, and otherwise at times those of rows that are paid for."""
        form = self.form
        if self.incumbent.violation or (form.soft.any() and self.rng.random() < 0.5):
            broken = _broken(form, self.incumbent.state) & (~form.soft | (not self.incumbent.violation))
            return broken @ self._graph.holds > 0  # type: ignore[no-any-return]
        return used

    def _reals_near(self, free: Mask, share: float) -> Mask:
        reals = ~self.form.integer
        if not self._many_reals or self.lp_seconds < 2 * self._limit:
            return reals
        if free.any():
            near = self._graph.closeness(np.flatnonzero(free), 0)
        else:
            near = self._graph.grown(self._seeds(reals), int(4 * share * len(reals)), self.rng)
        return foremost(near, reals, min(2 * share, 1))

    def _dive(self, lower: Vector, upper: Vector, share: float) -> Restriction:
        """Within a core, until no more than a share of the relaxation's fractions are left."""
        assert self.relaxed
        form, values = self.form, self.relaxed.values
        rounded, loose = np.clip(np.rint(values), lower, upper), fractional(form, values)
        first, movable = int(loose.sum()), form.integer & (lower < upper)
        core = _DIVE_CORE * len(form.low) * self.rng.uniform(1, 2) / max(movable.sum(), 1)
        dear = movable & ~foremost(cheapness(self.relaxed, form.size, self.rng), movable, core) & ~loose
        dear &= self.relaxed.reduced_costs != 0
        lower, upper = np.where(dear, rounded, lower), np.where(dear, rounded, upper)
        part, batch = restricted(form, lower, upper), math.ceil(first / _DIVE_BATCHES)
        # Keeping what is already whole makes the LPs shrink fast, but leaves less choice.
        keeps = self._dives % 2 == 0
        self._dives += 1
        for _ in range(_MOST_DIVE_LPS):
            places = np.flatnonzero((loose := fractional(form, values)) & (lower < values) & (values < upper))
            if len(places) <= share * first or self.allowance.left < _FIRST_SECONDS / 2:
                break
            parts = values[places] % 1
            order = np.argsort(-parts * self.rng.uniform(0.8, 1, len(places)), kind="stable")[:batch]
            # Two that are more than half way seldom exclude each other.
            chosen = places[order[(parts[order] > 0.5) | (order == order[0])]]
            raised = np.where(keeps & form.binary & ~loose, np.clip(np.rint(values), lower, upper), lower)
            raised[chosen] = np.ceil(values[chosen])
            bounds = propagated(form, raised, upper)
            if (relaxed := self._relaxed(trial := restricted(form, *bounds))) is not None:
                (lower, upper), part, values = bounds, trial, relaxed
            elif len(chosen) > 1:
                batch = len(chosen) // 2
            else:
                break
        return part

    def _relaxed(self, part: Restriction) -> Vector | None:
        """The optimum of a restriction's LP, if it is within the cutoff."""
        if part.broken or not len(part.free):
            return None
        answer = self.charged(highs.solve_lp(linearised(part.form), self.allowance.time_limit))
        if answer.values is None or answer.cost + part.offset > self._cutoff():
            return None
        values = part.held.copy()
        values[part.free] = answer.values[: len(part.free)]
        if not fractional(self.form, values).any():
            self.take(part, answer)
        return values

    def _solve(self, part: Restriction, seconds: float, *, whole: bool = False, repairs: bool = False) -> bool:
        """Returns whether HiGHS closed it."""
        form, cutoff = part.form, self._cutoff() - part.offset
        if not form.size or (part.broken and not repairs):
            if not form.size:
                self.consider(part.held)
            if whole:
                self.close(trusted=self.energy < math.inf)
            return True
        if repairs:
            form = elastic(form, _broken(form, self.incumbent.state[part.free]))
        program = linearised(form)
        nodes = highs.nodes_within(program.matrix, seconds)
        if highs.nodes_within(program.matrix, seconds * (_OVERSIZE if self.allowance.timed else _UNTIMED_OVERSIZE)) < 1:
            return False
        answer = highs.solve_milp(
            program,
            nodes=None if self.allowance.timed else max(nodes, 10),
            seconds=seconds if self.allowance.timed else math.inf,
            cutoff=cutoff,
            seed=int(self.rng.integers(2**30)),
        )
        self.charged(answer)
        if whole:
            self.conclude(part, program, answer)
        else:
            self.take(part, answer)
        return answer.closed


def _broken(form: StandardForm, state: Vector) -> Mask:
    sums = form.sums(state)
    return np.maximum(form.low - sums, sums - form.high) > form.tolerance
