"""Curtois and Qu's shift scheduling instances: a reader, their integer program, and a checker that shares no rows."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

import lehr


class Contract(NamedTuple):
    most_shifts: list[int]
    most_minutes: int
    fewest_minutes: int
    longest_work: int
    shortest_work: int
    shortest_rest: int
    most_weekends: int
    days_off: list[int]


class Ward(NamedTuple):
    """Day 0 is a Monday.

    Attributes:
        banned: For each shift, those that may not follow it.
        wanted, unwanted: The weights of requests, by person, day and shift.
        cover: By day and shift, the people needed and the prices of one too few and one too many.
    """

    minutes: list[int]
    banned: list[list[int]]
    staff: list[Contract]
    wanted: np.ndarray
    unwanted: np.ndarray
    cover: np.ndarray


def read_ward(path):
    sections = {}
    for line in map(str.strip, path.read_text().splitlines()):
        if line.startswith("SECTION_"):
            records = sections[line.removeprefix("SECTION_")] = []
        elif line and not line.startswith("#"):
            records.append(line.split(","))
    days = int(sections["HORIZON"][0][0])
    shifts, people = ({record[0]: k for k, record in enumerate(sections[name])} for name in ("SHIFTS", "STAFF"))
    days_off, staff = {name: [int(day) for day in rest] for name, *rest in sections["DAYS_OFF"]}, []
    for name, limits, *numbers in sections["STAFF"]:
        most = dict(limit.split("=") for limit in limits.split("|"))
        staff.append(Contract([int(most[shift]) for shift in shifts], *map(int, numbers), days_off.get(name, [])))
    requests, cover = np.zeros((2, len(people), days, len(shifts)), int), np.zeros((days, len(shifts), 3), int)
    for weights, name in zip(requests, ("SHIFT_ON_REQUESTS", "SHIFT_OFF_REQUESTS"), strict=True):
        for person, day, shift, weight in sections[name]:
            weights[people[person], int(day), shifts[shift]] += int(weight)
    for day, shift, *numbers in sections["COVER"]:
        cover[int(day), shifts[shift]] = [int(number) for number in numbers]
    banned = [[shifts[name] for name in record[2].split("|") if name] for record in sections["SHIFTS"]]
    return Ward([int(record[1]) for record in sections["SHIFTS"]], banned, staff, *requests, cover)


def random_ward(people, weeks, shifts, seed):
    """In the manner of the published instances. Shifts go from early to late, and none follows a later one."""
    generator, days, staff = np.random.default_rng(seed), 7 * weeks, []
    for _ in range(people):
        most = generator.choice([0, days // 5, days], shifts, p=[0.3, 0.2, 0.5])
        most[generator.integers(shifts)] = days
        minutes = (2160, 1890) if generator.random() < 0.8 else (1080, 810)
        runs = (5, 2, 2) if generator.random() < 0.7 else (6, 2, 3)
        leave = [int(day + k) for day in generator.choice(days - 1, weeks // 4) for k in range(2)]
        staff.append(Contract(most.tolist(), *(weeks * each for each in minutes), *runs, (weeks + 1) // 2, leave))
    requests = generator.integers(1, 4, (2, people, days, shifts))
    requests *= generator.random(requests.shape) < 0.15 / shifts
    needed = generator.poisson(0.52 * people / shifts, (days, shifts))
    cover = np.stack(np.broadcast_arrays(needed, 100, 1), axis=2)
    minutes = [480, *generator.choice([480, 480, 600, 720], shifts - 1).tolist()]
    return Ward(minutes, [list(range(shift)) for shift in range(shifts)], staff, *requests, cover)


def keeps_contract(ward, contract, line):
    """For a shift on each day, or −1. Runs that touch an end of the horizon have no least length."""
    worked = [shift for shift in line if shift >= 0]
    runs = [(works, len(list(run))) for works, run in itertools.groupby(shift >= 0 for shift in line)]
    return (
        all(line[day] < 0 for day in contract.days_off)
        and all(one < 0 or other not in ward.banned[one] for one, other in itertools.pairwise(line))
        and all(worked.count(shift) <= most for shift, most in enumerate(contract.most_shifts))
        and contract.fewest_minutes <= sum(ward.minutes[shift] for shift in worked) <= contract.most_minutes
        and all(length <= contract.longest_work for works, length in runs if works)
        and all(length >= (contract.shortest_work if works else contract.shortest_rest) for works, length in runs[1:-1])
        and sum(max(line[day : day + 2]) >= 0 for day in range(5, len(line), 7)) <= contract.most_weekends
    )


def roster_cost(ward, on):
    """For a 0 or 1 by person, day and shift; ∞ if a rule is broken."""
    lines = np.where(on.any(axis=2), on.argmax(axis=2), -1).tolist()
    if on.sum(axis=2).max() > 1 or not all(keeps_contract(ward, *each) for each in zip(ward.staff, lines, strict=True)):
        return np.inf
    spare = on.sum(axis=0) - ward.cover[..., 0]
    cover = np.where(spare < 0, -spare * ward.cover[..., 1], spare * ward.cover[..., 2])
    return int(cover.sum() + np.where(on, ward.unwanted, ward.wanted).sum())


def _contract_rows(ward, contract, on, weekends, off):
    """Rows as (variables, coefficients, low, high). With variables for days off, the windows are written in them."""
    days, shifts = on.shape

    def window(first, signs, high):
        signs, span = np.array(signs), slice(first, first + len(signs))
        if off is None:
            return on[span], signs.repeat(shifts), -np.inf, high
        return off[span], -signs, -np.inf, high - signs.sum()

    for day in range(days):
        yield (on[day], 1, -np.inf, 1) if off is None else (np.r_[on[day], off[day]], 1, 1, 1)
    for day, (shift, banned) in itertools.product(range(days - 1), enumerate(ward.banned)):
        yield from (([on[day, shift], on[day + 1, other]], 1, -np.inf, 1) for other in banned)
    yield from ((on[:, shift], 1, -np.inf, most) for shift, most in enumerate(contract.most_shifts))
    yield on, np.tile(ward.minutes, days), contract.fewest_minutes, contract.most_minutes
    longest = contract.longest_work
    yield from (window(day, [1] * (longest + 1), longest) for day in range(days - longest))
    for sign, shortest in (1, contract.shortest_work), (-1, contract.shortest_rest):
        for length in range(1, shortest):
            signs = [-sign, *[sign] * length, -sign]
            yield from (window(day, signs, length - 1 if sign > 0 else 1) for day in range(days - length - 1))
    for week, weekend in enumerate(weekends):
        both = on[7 * week + 5 : 7 * week + 7].ravel()
        yield np.r_[both, weekend], [*[1] * len(both), -1], 0, np.inf
        yield np.r_[both, weekend], [*[1] * len(both), -2], -np.inf, 0
    yield weekends, 1, -np.inf, contract.most_weekends
    yield from ((on[day], 1, 0, 0) for day in contract.days_off)


def roster_model(ward, seed=0, *, days_off=False):
    """The published integer program, its variables and rows shuffled, and the variable of each person, day and shift.

    Args:
        days_off: Whether a day off has a variable of its own.
    """
    generator, (people, days, shifts) = np.random.default_rng(seed), ward.wanted.shape
    shapes = [(people, days, shifts), (people, days // 7), (people, days * days_off), (days * shifts, 2)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    on, weekends, off, slacks = map(np.reshape, np.split(generator.permutation(ends[-1]), ends[:-1]), shapes)
    rows, cover = [], ward.cover.reshape(-1, 3)
    for person, contract in enumerate(ward.staff):
        rows += _contract_rows(ward, contract, on[person], weekends[person], off[person] if days_off else None)
    for staff, pair, needed in zip(on.reshape(people, -1).T, slacks, cover[:, 0], strict=True):
        rows.append((np.r_[staff, pair], [*[1] * people, 1, -1], needed, needed))
    variables, coefficients, low, high = zip(*(rows[k] for k in generator.permutation(len(rows))), strict=True)
    lengths = [np.size(each) for each in variables]
    values = np.concatenate([np.full(*each) for each in zip(lengths, coefficients, strict=True)])
    entries = values, np.concatenate(variables, axis=None), np.r_[0, np.cumsum(lengths)]
    matrix = sparse.csr_array(entries, (len(rows), ends[-1])).sorted_indices()
    costs, upper = np.zeros(ends[-1]), np.ones(ends[-1])
    costs[on], costs[slacks], upper[slacks] = ward.unwanted - ward.wanted, cover[:, 1:], np.inf
    constraints = optimize.LinearConstraint(matrix, low, high)
    return lehr.Model(costs, integrality=1, bounds=(0, upper), constraints=constraints, offset=ward.wanted.sum()), on
