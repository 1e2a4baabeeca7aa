"""Spins, semi-continuous variables, ordered sets and indicators, written as binary variables and plain rows."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lehr.constrained.model import SEMI_CONTINUOUS, SEMI_INTEGER, SPIN, Model
from lehr.constrained.reductions.draft import Draft, InfeasibleError
from lehr.constrained.reductions.propagation import implied_bounds
from lehr.constrained.reductions.terms import Sums, Terms, linear_sums, no_terms, pair_code
from lehr.constrained.rows import Indices, OrderedSet, Vector

# With a larger big-M, rounding would swamp a row's tolerance.
LARGEST_BIG_M = 1e8
# A variable that is switched off must be zero, or a large factor could make something of it. A tolerance of 0 would
# say that the row's sum is whole.
_OFF_TOLERANCE, _ON_TOLERANCE = 1e-100, 1e-9


class Conditions(NamedTuple):
    """Rows of the draft, with their bounds, that apply only if a binary switch has the value of its trigger."""

    rows: Indices
    switches: Indices
    triggers: Vector
    low: Vector
    high: Vector


def lowered(model: Model, clamped: Vector, *, keep_all: bool) -> Draft:
    draft, held, rows = Draft(model), ~np.isnan(clamped), model.constraints
    draft.lower[held] = draft.upper[held] = clamped[held]
    if model.sets or (model.integrality > 1).any() or (rows.indicators >= 0).any():
        given = np.flatnonzero(rows.indicators >= 0)
        semi = np.isin(model.integrality, (SEMI_CONTINUOUS, SEMI_INTEGER)) & ~held
        parts = [
            suspended(draft, given, rows.indicators[given], rows.triggers[given]),
            _semi_continuous(draft, np.flatnonzero(semi)),
            _ordered_sets(draft, model.sets, keep_all),
        ]
        bounds = draft.lower, draft.upper
        with contextlib.suppress(InfeasibleError):
            bounds = implied_bounds(draft)
        lower_conditions(draft, Conditions(*map(np.concatenate, zip(*parts, strict=True))), *bounds)
        if len(spins := np.flatnonzero((model.integrality == SPIN) & ~held)):
            draft.rescale(spins, 2, -1)
    return draft


def lower_conditions(draft: Draft, conditions: Conditions, lower: Vector, upper: Vector) -> None:
    """Give each side a big-M that is just large enough within these bounds, or else multiply it by its switch."""
    least, most = (each[conditions.rows] for each in draft.activities(lower, upper))
    for is_high, limits, reach in (False, conditions.low, least), (True, conditions.high, most):
        binds = reach > limits if is_high else reach < limits
        big_m = reach[binds] - limits[binds]
        rows, switches = conditions.rows[binds], conditions.switches[binds]
        triggers, limits = conditions.triggers[binds], limits[binds]
        for chosen, write in (np.abs(big_m) <= LARGEST_BIG_M, _with_big_m), (np.abs(big_m) > LARGEST_BIG_M, _times):
            if chosen.any():
                parts = rows[chosen], switches[chosen], triggers[chosen], limits[chosen], big_m[chosen]
                sums, bound = write(draft, *parts)
                low, high = -np.inf if is_high else bound, bound if is_high else np.inf
                draft.add_rows(sums, low, high, draft.tolerance[rows[chosen]], like=rows[chosen])
    draft.drop_rows(conditions.rows)


def _with_big_m(
    draft: Draft, rows: Indices, switches: Indices, triggers: Vector, limits: Vector, big_m: Vector
) -> tuple[Sums, Vector]:
    sums = draft.sums(rows)
    switched = Terms(np.arange(len(rows)), switches, big_m * (2 * triggers - 1))
    return sums._replace(terms=sums.terms.plus(switched)), limits + big_m * triggers


def _times(
    draft: Draft, rows: Indices, switches: Indices, triggers: Vector, limits: Vector, _: Vector
) -> tuple[Sums, Vector]:
    """(sum − limit) · z, or · (1 − z), on the same side of zero."""
    _name_quadratic_sums(draft, rows[draft.quadratic_rows[rows]])
    signs = 2 * triggers - 1
    terms, plain = draft.terms.picked(rows, signs), draft.terms.picked(rows, 1 - triggers)
    products = no_terms().plus(terms._replace(columns=pair_code(terms.columns, switches[terms.rows])))
    switched = Terms(np.arange(len(rows)), switches, -signs * limits)
    return Sums(plain.plus(switched), products, len(rows)), limits * (1 - triggers)


class _Named(NamedTuple):
    variables: Indices
    sums: Sums

    def __call__(self, values: Vector) -> None:
        values[self.variables] = self.sums.at(values)


def _name_quadratic_sums(draft: Draft, rows: Indices) -> None:
    """Put a new variable in the place of each row's sum, since a product may not have three factors."""
    if not len(rows):
        return
    sums, places = draft.sums(rows), np.arange(len(rows))
    names = draft.add_variables(len(rows), -np.inf, np.inf, draft.whole_rows()[rows])
    draft.forward.append(_Named(names, sums))
    definitions = sums._replace(terms=sums.terms.plus(Terms(places, names, -np.ones(len(rows)))))
    draft.tolerance[rows] /= 2
    draft.add_rows(definitions, 0, 0, draft.tolerance[rows])
    draft.terms = draft.terms.where(~np.isin(draft.terms.rows, rows)).plus(Terms(rows, names, np.ones(len(rows))))
    draft.products = draft.products.where(~np.isin(draft.products.rows, rows))


def suspended(draft: Draft, rows: Indices, switches: Indices, triggers: Vector | Indices | int) -> Conditions:
    """Take the bounds off some rows, so that propagation does not rely on them."""
    conditions = Conditions(rows, switches, np.full(len(rows), triggers, float), draft.low[rows], draft.high[rows])
    draft.low[rows], draft.high[rows] = -np.inf, np.inf
    return conditions


class _Nonzero(NamedTuple):
    switches: Indices
    variables: Indices

    def __call__(self, values: Vector) -> None:
        values[self.switches] = values[self.variables] != 0


def _semi_continuous(draft: Draft, variables: Indices) -> Conditions:
    variables = variables[(draft.lower[variables] > 0) | (draft.upper[variables] < 0)]
    lower, upper, places = draft.lower[variables], draft.upper[variables], np.arange(len(variables))
    draft.lower[variables], draft.upper[variables] = np.minimum(lower, 0), np.maximum(upper, 0)
    switches, signs = draft.add_variables(len(variables)), np.sign(lower)
    draft.forward.append(_Nonzero(switches, variables))
    nearest = np.minimum(np.abs(lower), np.abs(upper))
    draft.add_rows(
        linear_sums(len(places), (places, variables, signs), (places, switches, -nearest)), 0, np.inf, _ON_TOLERANCE
    )
    rows = draft.add_rows(linear_sums(len(places), (places, variables, 1)), 0, 0, _OFF_TOLERANCE)
    return suspended(draft, rows, switches, 0)


class _Windows(NamedTuple):
    """Switches on, in each set, the window of members that holds most."""

    sets: list[tuple[Indices, Indices]]

    def __call__(self, values: Vector) -> None:
        for members, switches in self.sets:
            sizes = np.abs(values[members])
            sizes = sizes[: len(switches)] + sizes[-len(switches) :]
            values[switches] = np.arange(len(switches))[:, None] == sizes.argmax(axis=0)


def _ordered_sets(draft: Draft, sets: Sequence[OrderedSet], keep_all: bool) -> Conditions:
    """Each window of one or two members has a switch, of which one is on. A member outside that window is zero."""
    binary, none = draft.binary, np.zeros(0, np.int64)
    packings, apart, windows = [], [], []
    for _, members, width in sets:
        if len(members) <= width:
            continue
        if width == 1 and binary[members].all():
            packings.append(members)
        elif keep_all and draft.integer[members].all():
            # Switches would give several states for one solution.
            apart.append(pair_code(*members[np.array(np.triu_indices(len(members), width))]))
        else:
            windows.append((members, len(members) - width + 1))
    if packings:
        draft.add_rows(_counts(packings), -np.inf, 1)
    if apart:
        codes = np.concatenate(apart)
        draft.add_rows(Sums(no_terms(), Terms(np.arange(len(codes)), codes, np.ones(len(codes))), len(codes)), 0, 0)
    if not windows:
        return suspended(draft, none, none, 0)
    ends = np.cumsum([count for _, count in windows])
    choices = np.split(draft.add_variables(ends[-1]), ends[:-1])
    draft.add_rows(_counts(choices), 1, 1)
    step = _Windows([(members, each) for (members, _), each in zip(windows, choices, strict=True)])
    draft.forward.append(step)
    members = np.concatenate([members for members, _ in windows])
    # The windows that begin and end at each member, or the only one that it is in.
    first = np.concatenate([np.r_[each, each[-1:]][: len(inside)] for inside, each in step.sets])
    second = np.concatenate([np.r_[each[:1], each][-len(inside) :] for inside, each in step.sets])
    switches, shared = first.copy(), first != second
    switches[shared] = either = draft.add_variables(int(shared.sum()))
    places = np.arange(len(either))
    in_windows = linear_sums(len(either), (places, first[shared], 1), (places, second[shared], 1))
    draft.forward.append(_Named(either, in_windows))
    draft.add_rows(in_windows._replace(terms=in_windows.terms.plus(Terms(places, either, -np.ones(len(either))))), 0, 0)
    rows = draft.add_rows(linear_sums(len(members), (np.arange(len(members)), members, 1)), 0, 0, _OFF_TOLERANCE)
    return suspended(draft, rows, switches, 0)


def _counts(groups: Sequence[Indices]) -> Sums:
    rows = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
    return linear_sums(len(groups), (rows, np.concatenate(groups), 1))
