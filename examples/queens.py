"""The n-queens problem for n = 200. The state is a Python object whose counts make each move O(1)."""

from collections import Counter

import lehr

N = 200


class Board:
    """A queen in each row and column, and how many stand on each diagonal."""

    def __init__(self, rng):
        self.column = rng.sample(range(N), N)
        self.queens_on = Counter(line for square in enumerate(self.column) for line in diagonals(*square))


def diagonals(row, column):
    return row + column, row - column - N


def attacks(board):
    return sum(count * (count - 1) // 2 for count in board.queens_on.values())


def two_rows(board, rng):
    return rng.randrange(N), rng.randrange(N)


def shifts(board, rows):
    """The diagonals that lose a queen and those that gain one, when two rows swap their columns."""
    i, j = rows
    a, b = board.column[i], board.column[j]
    return diagonals(i, a) + diagonals(j, b), diagonals(i, b) + diagonals(j, a)


def change(board, rows):
    losing, gaining = shifts(board, rows)
    total = 0
    for line in {*losing, *gaining}:
        before = board.queens_on[line]
        after = before + gaining.count(line) - losing.count(line)
        total += after * (after - 1) - before * (before - 1)
    return total // 2


def swap(board, rows):
    losing, gaining = shifts(board, rows)
    board.queens_on.subtract(losing)
    board.queens_on.update(gaining)
    i, j = rows
    board.column[i], board.column[j] = board.column[j], board.column[i]


result = lehr.solve(lehr.Problem(attacks, Board, move=lehr.Move(two_rows, change, swap)), target=0, seconds=60)

print(f"{result.value} attacks after {result.seconds:.1f} s")
print(result.solution.column)
