"""Shift scheduling for 9 people and 4 weeks. The cost counts violated constraints in NumPy, for a batch of rotas."""

import numpy as np

import lehr

PEOPLE, DAYS = 9, 28
OFF, EARLY, LATE, NIGHT = range(4)
NEEDED = {EARLY: 3, LATE: 2, NIGHT: 1}
LEAVE = {0: [4, 5, 6], 3: [10, 11], 7: [20, 21, 22]}


def violations(rows):
    rota = rows.reshape(len(rows), PEOPLE, DAYS)
    working, today, tomorrow = rota != OFF, rota[..., :-1], rota[..., 1:]
    cover = sum(abs((rota == shift).sum(axis=1) - needed).sum(axis=1) for shift, needed in NEEDED.items())
    short_rest = ((tomorrow != OFF) & (tomorrow < today)).sum(axis=(1, 2))
    six_running = np.logical_and.reduce([working[..., k : DAYS - 5 + k] for k in range(6)]).sum(axis=(1, 2))
    unfair = np.maximum(working.sum(axis=2) - 19, 0).sum(axis=1)
    return cover + short_rest + six_running + unfair


on_leave = {person * DAYS + day: OFF for person, days in LEAVE.items() for day in days}
problem = lehr.Problem(violations, lehr.Integers(OFF, NIGHT, PEOPLE * DAYS), batch=True)
result = lehr.solve(problem, clamp=on_leave, target=0, seconds=60)

print(f"{result.value} violations after {result.seconds:.1f} s")
for person, shifts in enumerate(result.solution.reshape(PEOPLE, DAYS)):
    print(person, "".join(".ELN"[shift] for shift in shifts))
