"""The walks that set the levers, price the resources and then place the jobs by ejection chains."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lehr.constrained.capacities.agents import Agents, find_agents
from lehr.constrained.capacities.chains import EjectionState, new_state, run_chains
from lehr.constrained.capacities.prices import Pricing, raise_bound
from lehr.constrained.form import StandardForm
from lehr.constrained.heuristic import Fit, Heuristic, Turn, Walk
from lehr.constrained.linear.proofs import energy_step
from lehr.constrained.presolved import PresolvedModel
from lehr.constrained.rows import Indices, Vector
from lehr.run.families import SolveOptions

_STEP_SECONDS, _CHAIN_WORK, _PRICING_WORK = 1e-3, 60_000, 300_000
# The lengths of subgradient steps, in units of a typical price: from no prices, and from those of a like setting.
_FIRST_STEPS, _LATER_STEPS = np.geomspace(0.3, 1e-4, 600), np.geomspace(0.05, 5e-4, 80)
# An anneal's first and last temperatures, as shares of an agent's part of the gap between the bound and the best.
_HOT, _COOL = 0.1, 0.02
# The work for each job in the shortest anneal, if there are no levers and if there are.
_LONG_ANNEAL, _SHORT_ANNEAL = 20_000, 300
# How many levers a move turns off and on. They cool from a share of their mean cost, over and over.
_LEVER_MOVES = (1, 0), (1, 0), (0, 1), (1, 1), (1, 1), (1, 1), (2, 1), (1, 2), (0, 0)
_LEVER_HEAT, _LEVER_COOLING, _LEVER_CYCLE = 0.4, 0.03, 1000


class EjectionWalk(Walk):
    """A series of anneals, each under one setting of the levers.

    Bits among the levers make a Metropolis walk on the Lagrangian bound, and jobs are placed only where that bound
    leaves hope. A makespan is set below the best so far.
    """

    def __init__(self, form: StandardForm, agents: Agents, generator: np.random.Generator) -> None:
        self._form, self._agents, self._generator, self.goal = form, agents, generator, -math.inf
        self._lever_costs, self._step = form.linear[agents.levers], energy_step(form)
        self._best, self._states, self._proposals = math.inf, np.zeros((0, form.size)), 0
        costs, rows, self._has_bits = agents.costs, agents.room.size, len(agents.levers) > 0 and not agents.elastic
        stretch = agents.gains @ (1 / self._lever_costs) if agents.elastic else np.zeros(rows)
        spread = np.mean(np.where(costs < math.inf, costs, -math.inf).max(axis=1) - costs.min(axis=1))
        self._unit = 1 / stretch.sum() if agents.elastic else float(spread or np.abs(form.linear).max() or 1)
        self._pricing = Pricing(np.zeros(rows), stretch, *np.zeros((4, rows)))
        self._centre = self._setting = np.zeros(1) if agents.elastic else np.ones(len(agents.levers))
        self._centre_bound = self._cutoff = math.inf
        self._bound, self._costs, self._lengths = -math.inf, costs, np.zeros(0)
        self._prices = np.zeros(rows)
        self._places = np.full(len(costs), -1)
        self._chains: EjectionState | None = None
        # The setting to go back to if the jobs turn out not to fit.
        self._retreat = self._centre, self._centre_bound, self._prices
        # How far the best state was above its setting's bound. A setting with less to spare is seldom worth an anneal.
        self._margin = 0.0
        self._anneals = self._anneal_steps = self._steps_done = self._tried = 0

    @property
    def step_seconds(self) -> float:
        return _STEP_SECONDS

    @property
    def best(self) -> float:
        return self._best

    @property
    def evaluations(self) -> int:
        return self._tried

    def found(self) -> NDArray[Any]:
        return self._states

    def adopt(self, state: NDArray[Any], energy: float) -> None:
        """Go on from a better feasible state than its own."""
        self._best, self._states = energy, state[None].astype(np.float64)
        self._places = self._agents.places(self._states[0])
        self._chains = None
        if self._has_bits:
            self._centre, self._centre_bound = self._states[0, self._agents.levers], math.inf
            self._lengths = np.zeros(0)

    def advance(self, first: int, last: int, total: int) -> bool:
        for _ in range(first, last):
            if self._best <= self.goal:
                break
            if self._chains:
                self._anneal(self._chains)
            elif len(self._lengths) or self._propose():
                self._price()
        return self._best <= self.goal

    def _propose(self) -> bool:
        """Choose the next setting to price, and return whether it is allowed."""
        agents, rng, setting = self._agents, self._generator, self._centre.copy()
        self._cutoff, self._tried = math.inf, self._tried + 1
        if self._has_bits and self._centre_bound < math.inf:
            shut, opened = _LEVER_MOVES[rng.integers(len(_LEVER_MOVES))]
            on, off = (rng.permutation(np.flatnonzero(setting == value)) for value in (1, 0))
            setting[on[:shut]], setting[off[:opened]] = 0, 1
            heat = _LEVER_HEAT * _LEVER_COOLING ** (self._proposals % _LEVER_CYCLE / _LEVER_CYCLE)
            self._cutoff = (
                self._centre_bound + heat * (np.abs(self._lever_costs).mean() or self._unit) * rng.exponential()
            )
        costs = agents.costs if agents.elastic else agents.open_costs(setting)
        cold, self._proposals = not self._prices.any() and not self._anneals, self._proposals + 1
        if costs is None:
            return False
        self._setting, self._costs, self._bound = setting, costs, -math.inf
        self._lengths = self._unit * math.sqrt(agents.room.size) * (_FIRST_STEPS if cold else _LATER_STEPS)
        self._pricing.capacities[:], self._pricing.direction[:] = agents.capacities(setting).ravel(), 0
        self._pricing.prices[:] = self._prices
        if not cold and not self._has_bits:
            self._lengths = self._lengths[:1]
        return True

    def _price(self) -> None:
        needs, fixed = self._agents.needs, float(self._lever_costs @ self._setting)
        lengths, self._lengths = np.split(self._lengths, [max(_PRICING_WORK // needs.size, 1)])
        self._bound = raise_bound(self._costs, needs, self._pricing, lengths, self._bound, self._cutoff - fixed)
        if self._bound + fixed > self._cutoff:
            self._lengths = np.zeros(0)
        elif not len(self._lengths):
            self._retreat = self._centre, self._centre_bound, self._prices
            self._centre, self._centre_bound, self._prices = (
                self._setting,
                self._bound + fixed,
                self._pricing.best.copy(),
            )
            if self._centre_bound <= self._best - max(self._step, self._margin * self._generator.random()):
                self._begin_anneal()

    def _begin_anneal(self) -> None:
        agents = self._agents
        if agents.elastic:
            self._setting = self._makespan_to_try()
        capacities, prices = agents.capacities(self._setting), self._prices.reshape(agents.room.shape)
        self._chains = new_state(
            self._costs, agents.needs, capacities, prices, self._places, self._unit, self._generator
        )
        if agents.elastic:
            # Jobs have no costs of their own, so their reduced costs stand in, and idle room is free.
            self._chains.idle_prices[:] = 0
        # With levers most anneals are short, and each power of two gets the same share of the work.
        self._anneals += 1
        length = (
            (self._anneals & -self._anneals) * _SHORT_ANNEAL if len(self._setting) else _LONG_ANNEAL * self._anneals
        )
        self._anneal_steps, self._steps_done = math.ceil(len(self._places) * length / _CHAIN_WORK), 0

    def _makespan_to_try(self) -> Vector:
        lever, cost, gap = self._agents.levers, self._lever_costs, self._best - self._bound
        energy = self._best - max(self._step, gap * self._generator.random() ** 3 / 2)
        if gap == math.inf:
            energy = self._bound + abs(self._bound) + self._step
        makespan = np.floor(energy / cost + 1e-9) if self._form.integer[lever] else energy / cost
        return np.clip(makespan, self._form.lower[lever], self._form.upper[lever])

    def _anneal(self, chains: EjectionState) -> None:
        counters, progress = chains.counters, self._steps_done / self._anneal_steps
        scale = min((self._best - self._centre_bound) / len(chains.counts), 0.1 * self._unit)
        self.temperature = max(scale, 1e-9 * self._unit) * _HOT * (_COOL / _HOT) ** progress
        counters["temperature"] = self.temperature
        # Nothing that costs less than a step above the bound can be bettered.
        floor = 0.0 if self._agents.elastic else self._bound + 0.99 * self._step
        before, record, counters["work"] = counters["best"], self._best, 0
        run_chains(chains, _CHAIN_WORK, floor)
        self._tried, self._steps_done = self._tried + int(counters["work"]), self._steps_done + 1
        fixed = float(self._lever_costs @ self._setting)
        if counters["best"] < before and counters["best"] + fixed < self._best:
            self._consider(chains.best_places)
        if self._best < record and len(self._setting):
            self._steps_done = min(self._steps_done, self._anneal_steps // 2)
            self._margin = 0.0 if self._agents.elastic else self._best - self._centre_bound
        if self._best == math.inf and not len(self._states):
            self._consider(chains.places)
        solved = counters["best"] <= floor or self._centre_bound > self._best - self._step
        if solved or self._steps_done >= self._anneal_steps:
            self._places, self._chains = chains.places, None
            if counters["best"] == math.inf and self._retreat[1] < math.inf:
                self._centre, self._centre_bound, self._prices = self._retreat

    def _consider(self, places: Indices) -> None:
        states = self._form.completed(self._agents.state(self._form.size, places, self._setting)[None])
        (violation,), (energy,) = self._form.scores(states)
        if not violation and energy < self._best:
            self._best, self._states = float(energy), states
        elif self._best == math.inf:
            self._states = states


class EjectionHeuristic(Heuristic):
    fit = Fit.GOOD

    def __init__(self, form: StandardForm, agents: Agents) -> None:
        self._form, self._agents = form, agents
        self._walks: list[EjectionWalk] = []

    def walks(self, turn: Turn) -> Sequence[Walk]:
        self._walks = self._walks or [
            EjectionWalk(self._form, self._agents, turn.generator(k)) for k in range(turn.runs)
        ]
        for walk in self._walks:
            walk.goal = turn.goal
            if turn.pool.best < walk.best:
                walk.adopt(turn.pool.elites(1)[0], turn.pool.best)
        return self._walks


def offer(presolved: PresolvedModel, options: SolveOptions) -> Sequence[Heuristic]:
    agents = None if presolved.infeasible or presolved.coarse else find_agents(presolved.form)
    return [EjectionHeuristic(presolved.form, agents)] if agents else []
