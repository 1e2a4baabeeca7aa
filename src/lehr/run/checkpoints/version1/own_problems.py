"""Format 1 checkpoints of `solve` on a `Problem`. The names of the nodes' attributes are those of Lehr 0.1."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lehr.numerics.random import stream
from lehr.run.checkpoints.digests import Instance, digest
from lehr.run.checkpoints.identity import Identity, described, probed
from lehr.run.checkpoints.version1.nodes import Node
from lehr.run.snapshots.names import ATOMS, is_ours
from lehr.run.stages import RunSummary
from lehr.run.trace import ROW

# A signed cost, of which less is better, and a state in the user's coordinates.
_Scored = tuple[float, Any]

_MAX_LEADERS, _MAX_PROBES = 64, 1024


def identity(given: Mapping[str, Any]) -> Identity:
    problem = given["problem"]
    space = problem.space
    if is_ours(type(space)):
        space = _instance(space, "even high low shortest size")
    moves = [move if callable(move) else _instance(move, "apply change name propose") for move in problem.own_moves]
    parts = {name: getattr(problem, name) for name in ("cost", "cost_and_gradient", "named_moves")}
    entries = described([*parts.items(), ("space", space), ("own_moves", moves)])
    starts = problem.checked_starts(given["start"]) if problem.chose_moves else []
    entries |= probed(problem.evaluate, starts[:3] or problem.random_states(stream(0), 3))
    # These files have no probes about the best state, but they do list the numbers and arrays that the cost read.
    name = "cost_and_gradient" if problem.cost_and_gradient else "cost"
    with contextlib.suppress(TypeError, ValueError):
        read = inspect.getclosurevars(getattr(parts[name], "py_func", parts[name]))
        for variable, value in {**read.globals, **read.nonlocals}.items():
            if type(value) in ATOMS or (isinstance(value, np.ndarray | np.number) and not value.dtype.hasobject):
                entries[f"{name}'s {variable}"] = digest(value)
    return {f"problem.{name}": entry for name, entry in entries.items()}


def _instance(thing: Any, attributes: str) -> Instance:
    return Instance(type(thing).__name__, {name: getattr(thing, name) for name in attributes.split()})


def summary(state: Any, given: Mapping[str, Any]) -> RunSummary:
    (search, standing), problem = state, given["problem"]
    old = _OldProblemSearch(search, problem)
    plan, job, sign = old.plan, old.plan.job, old.sign
    first = job.first_cost, old.expanded(job.first)
    leaders = sorted([first, *old.incumbents()], key=lambda pair: pair[0])[:_MAX_LEADERS]
    (best, solution), runners_up = leaders[0], old.runners_up()
    exact = leaders
    if (
        problem.incremental
        and not problem.check
        and plan.class_ not in ("Archipelago", "Enumeration", "LangevinAnnealing")
    ):
        # Running totals serve only where their rounding is slight beside them.
        trusted = job.rounding < 1e-6 and abs(best) > 1e-2 * job.cost_scale
        exact = leaders[:1] if trusted else []
    kinds = itertools.zip_longest(exact, sorted(old.members(), key=lambda pair: pair[0] < math.inf), [first])
    probes = [probe for turn in kinds for probe in turn if probe][:_MAX_PROBES]
    fields = {
        "confined": job.confined,
        "cost_seconds": max(job.cost_seconds, job.evaluation_seconds),
        "probes": [state for _, state in probes],
        "probe_values": [sign * cost for cost, _ in probes],
    }
    if plan.class_ == "Archipelago":
        fields |= old.evolution()
    if not standing.begun:
        return fields
    if plan.class_ == "Enumeration":
        fields["untried"] = _untried(standing.stage)
    distinct = {(state + 0).tobytes(): (cost, state) for cost, state in [leaders[0], *runners_up]} if job.top else {}
    top = list(distinct.values())[: job.top]
    costs = np.maximum(np.array(old.run_costs() or [best], float), best)
    costs[costs.argmin()] = best
    fields |= {
        "solution": solution,
        "value": sign * best,
        "evaluations": sum(int(keeper.ledger["evaluations"]) for keeper in plan.keepers),
        "others": [state for _, state in leaders[1:]],
        "values": sign * costs + 0.0,
    }
    if top:
        fields |= {"top": [state for _, state in top], "top_values": [sign * cost + 0.0 for cost, _ in top]}
    return fields | {"result": _result(fields, standing, given)} if standing.over else fields


def _untried(stage: Node | None) -> list[list[int]]:
    left = [task._blocks[pace.position :] for task, pace in zip(stage.tasks, stage.paces, strict=True)] if stage else []
    return [[blocks.start, blocks.stop] for blocks in left if blocks]


def _result(fields: RunSummary, standing: Node, given: Mapping[str, Any]) -> RunSummary:
    """These searches end with no closing descent, so nothing need run but the cost, once."""
    problem, solution = given["problem"], fields["solution"]
    value = problem.evaluate(solution)
    values, top_values = fields["values"].copy(), [value, *fields.get("top_values", ())[1:]]
    values[values == fields["value"]] = value
    whole = isinstance(value, int) and all(abs(each) < 2**63 and each % 1 == 0 for each in top_values)
    top = fields.get("top", [])
    return {
        "solution": solution,
        "value": value,
        "feasible": abs(value) != math.inf,
        "values": values,
        "evaluations": fields["evaluations"],
        "method": getattr(given["method"], "name", given["method"]),
        "stop": standing.stop,
        "trace": np.array(standing.trace._rows, ROW),
        "top_solutions": top,
        "top_values": np.array(top_values[: len(top)], int if whole else float),
        "generations": fields.get("generations"),
    }


class _OldProblemSearch:
    """Reads a search's states, and puts any clamped variables back into them."""

    def __init__(self, search: Node, problem: Any) -> None:
        self.plan: Node = getattr(search, "_search", search)
        self._clamp: Node | None = getattr(search, "_clamp", None)
        self._problem, self.sign = problem, -1.0 if problem.maximize else 1.0

    def expanded(self, state: Any) -> Any:
        if not self._problem.has_space:
            return state
        genes, clamp = state.astype(self._problem.space.dtype), self._clamp
        if clamp is None:
            return genes
        whole = clamp._whole.copy()
        whole[clamp._free] = genes if clamp._left is None else clamp._left[genes]
        return whole

    def incumbents(self) -> Iterator[_Scored]:
        for keeper in self.plan.keepers:
            if (cost := float(keeper.ledger["best"])) == math.inf:
                continue
            if keeper.class_ != "StateWalkers":
                state = keeper.sheet.best[: keeper.ledger["best_length"]]
            elif (unsaved := keeper.ledger["unsaved"]) < 0:
                state = keeper._kept
            else:
                state = keeper._standings[unsaved]._holder[0]
            yield cost, self.expanded(state)

    def runners_up(self) -> list[_Scored]:
        found = [(-gain, key) for keeper in self.plan.keepers for gain, key in keeper._runners_up]
        found.sort(key=lambda pair: pair[0])
        return [(cost, self.expanded(np.frombuffer(key, self._problem.space.dtype))) for cost, key in found]

    def members(self) -> Iterator[_Scored]:
        """The scored generation of each island, or the walkers' positions."""
        for island in getattr(self.plan, "_islands", ()):
            sheet, scored = island.scorer.sheet, int(island._clock["scored"])
            first = (scored + 1) % 2 * island.size
            for row in range(first, first + min(island.size, _MAX_PROBES) if scored else first):
                yield float(sheet.costs[row]), self._row(sheet, row)
        for team in getattr(self.plan, "teams", ()):
            if team.keeper.class_ == "RowWalkers" and team._destination is None:
                for row, cost in enumerate(team.walkers["cost"][:_MAX_PROBES].tolist()):
                    yield cost, self._row(team.keeper.places, row)

    def _row(self, holder: Node, row: int) -> Any:
        return self.expanded(holder.genes[row, : holder.lengths[row]])

    def run_costs(self) -> list[float]:
        plan = self.plan
        if hasattr(plan, "teams"):
            begun = [team for team in plan.teams if team.keeper.ledger["evaluations"]]
            return [cost for team in begun for cost in team.walkers["best"].reshape(len(team.runs), -1).min(axis=1)]
        tasks = getattr(plan, "_explorers", getattr(plan, "_runs", []))
        runs = [[task.scorer.ledger for task in run] for run in getattr(plan, "_rings", [[task] for task in tasks])]
        return [min(ledger["best"] for ledger in run) for run in runs if run[0]["evaluations"]]

    def evolution(self) -> RunSummary:
        islands, populations, rates = self.plan._islands, [], []
        for island in islands:
            first = int(island._clock["scored"]) % 2 * island.size
            states = [self._row(island.scorer.sheet, row) for row in range(first, first + island.size)]
            populations.append([x.tolist() for x in states] if self._problem.space.varies else np.array(states))
            rates.append(island._population.rates[first : first + island.size])
        log = islands[0]._population.log[: islands[0]._clock["logged"]].copy()
        if not len(islands[0]._population.sites):
            log["share"] = math.nan
        fields = {"populations": populations, "rates": np.array(rates), "generations": log}
        if caches := [
            (each._cache, (each._cache.keys > 0) & (each._cache.sources == 0)) for each in islands if each._cache
        ]:
            keys, places = np.unique(np.concatenate([cache.keys[used] for cache, used in caches]), return_index=True)
            costs = np.concatenate([cache.costs[used] for cache, used in caches])[places]
            fields |= {"fingerprints": keys, "fingerprint_values": self.sign * costs}
        return fields | {"generation": int(islands[0]._clock["scored"])}
