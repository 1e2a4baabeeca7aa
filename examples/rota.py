"""A roster for ten nurses and four weeks, in CPMpy. Rules on rest are hard; cover is soft, through slack variables."""

import cpmpy as cp
import matplotlib.pyplot as plt

from lehr.cpmpy import LehrSolver

NURSES, DAYS, NEEDED = 10, 28, [3, 2, 2]
on = cp.boolvar((NURSES, DAYS, 3))  # Is this nurse, on this day, on the early, the late or the night shift?
works = on.sum(axis=2)
short = cp.intvar(0, 3, (DAYS, 3))  # A gap costs 1 on an early shift, 2 on a late one and 4 at night.
model = cp.Model(on.sum(axis=0) + short == cp.cpm_array(NEEDED), minimize=short.sum(axis=0).dot([1, 2, 4]))
model += [works <= 1, works.sum(axis=1) <= 20, on[..., 2].sum(axis=1) <= 7]  # contracts
model += [works[0, 7:14] == 0, works[3, 9:16] == 0, works[7, 11:21] == 0]  # leave
model += [on[:, :-1, late] + on[:, 1:, early] <= 1 for late in (1, 2) for early in range(late)]  # rest between shifts
model += [works[:, day : day + 6].sum(axis=1) <= 5 for day in range(DAYS - 5)]  # at most five days running
model += works[:, 1:-1] <= works[:, :-2] + works[:, 2:]  # no lone day at work
model += [works[:, 5::7] == works[:, 6::7], works[:, 5::7].sum(axis=1) <= 3]  # whole weekends, and one of them free
LehrSolver(model).solve(time_limit=5)

figure, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
image = axes.pcolormesh(on.value() @ [1, 2, 3], cmap=plt.get_cmap("YlGnBu", 4), vmin=-0.5, vmax=3.5, edgecolor="white")
figure.colorbar(image).set_ticks(range(4), labels=["off", "early", "late", "night"])
axes.set_yticks([row + 0.5 for row in range(NURSES)], [f"nurse {row}" for row in range(NURSES)])
axes.set_xticks([day + 0.5 for day in range(DAYS)], list("MTWTFSS") * 4)
axes.set_title(f"{short.value().sum()} of {DAYS * sum(NEEDED)} shifts are left open")
figure.savefig("rota.png", dpi=90)
