"""Small rotas, with the rules that people add or soften."""

import numpy as np

import lehr
from lehr import Constraint

VARIANTS = "soft cover", "hard cover", "no surplus", "fair shares", "soft windows", "no totals", "pair apart"


def rota(scale=1, variant="soft cover", people=5, days=14, needed=(2, 1)):
    rng, rows = np.random.default_rng(0), []
    costs = {place: int(rng.integers(-2, 4)) for place in np.ndindex(people, days, 2)}
    bounds = dict.fromkeys(costs, (0, 1))

    def slack(price, sign):
        label = f"slack {len(costs)}"
        costs[label], bounds[label] = price, (0, None)
        return {label: sign}

    def work(person, span, sign=1):
        return {(person, day, shift): sign for day in span for shift in range(2)}

    for day, shift in np.ndindex(days, 2):
        staff = {(person, day, shift): 1 for person in range(people)}
        staff |= {} if variant == "hard cover" else slack(20, 1)
        staff |= {} if variant in ("hard cover", "no surplus") else slack(1, -1)
        rows.append(Constraint(staff, needed[shift], needed[shift]))
        rows += [Constraint({(0, day, shift): 1, (1, day, shift): 1}, ub=1)] * (variant == "pair apart")
    for person in range(people):
        rows += [Constraint(work(person, [day]), ub=1) for day in range(days)]
        rows += [Constraint({(person, day, 1): 1, (person, day + 1, 0): 1}, ub=1) for day in range(days - 1)]
        for day in range(days - 4):
            overtime = slack(3, -1) if variant == "soft windows" else {}
            rows.append(Constraint(work(person, range(day, day + 5)) | overtime, ub=4))
        for day in range(1, days - 1):
            rows.append(Constraint(work(person, [day]) | work(person, [day - 1, day + 1], -1), ub=0))
        if variant == "fair shares":
            rows.append(Constraint(work(person, range(days)) | slack(4, 1) | slack(7, -1), days // 2, days // 2))
        elif variant != "no totals":
            rows.append(Constraint(work(person, range(days)), days // 2, 2 * days // 3))
    return lehr.Model(
        {label: scale * cost for label, cost in costs.items()}, integrality=1, bounds=bounds, constraints=rows
    )
