"""The two loops of L-BFGS (Nocedal, 1980), which turn a slope into a step. The caller scales it between the two.

`moves` is a ring of steps, and `turns` one of how the slope changed over each. The latest `pairs` lie before `head`,
and negative places wrap round. `notes[0]` holds one over each pair's product, and `notes[1]` is scratch.
"""

from lehr.jit.decorators import inline
from lehr.numerics.linear import Array, combine, dot


@inline
def first_loop(way: Array, moves: Array, turns: Array, notes: Array, head: int, pairs: int) -> None:
    for k in range(head - 1, head - 1 - pairs, -1):
        notes[1, k] = notes[0, k] * dot(moves[k], way)
        combine(way, 1.0, -notes[1, k], turns[k])


@inline
def second_loop(way: Array, moves: Array, turns: Array, notes: Array, head: int, pairs: int) -> None:
    for k in range(head - pairs, head):
        combine(way, 1.0, notes[1, k] - notes[0, k] * dot(turns[k], way), moves[k])
