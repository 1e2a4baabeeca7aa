import numpy as np
import pytest
from scipy import sparse

from lehr.constrained.form import StandardForm
from lehr.constrained.groups import CountingRows


def form_of(matrix, low, high, price=np.inf):
    count, size = matrix.shape
    return StandardForm(
        lower=np.zeros(size),
        upper=np.ones(size),
        integer=np.ones(size, bool),
        linear=np.zeros(size),
        couplings=sparse.csr_array((size, size)),
        matrix=sparse.csr_array(matrix, dtype=float),
        pairs=np.zeros((0, 2), int),
        products=sparse.csr_array((count, 0)),
        low=np.zeros(count) + low,
        high=np.zeros(count) + high,
        tolerance=np.zeros(count),
        under=np.zeros(count) + price,
        over=np.zeros(count) + price,
        squared=np.zeros(count, bool),
    )


def crossing(rows, columns):
    return np.vstack([np.kron(np.eye(rows), np.ones(columns)), np.kron(np.ones(rows), np.eye(columns))])


@pytest.mark.parametrize("seed", range(5))
def test_a_sparse_assignment_is_split_into_its_two_sides_in_any_order(seed):
    generator, side = np.random.default_rng(seed), 40
    cells = sum(np.eye(side)[generator.permutation(side)] for _ in range(3)).ravel()
    matrix = generator.permutation(crossing(side, side)[:, generator.permutation(np.flatnonzero(cells))])
    scales = generator.choice([-2, 1, 3], 2 * side)
    found = CountingRows(form_of(matrix * scales[:, None], scales, scales))
    for packing in found.groups, found.slots:
        assert len(packing.rows) == side
        assert (matrix[packing.rows] == (packing.owners == np.arange(side)[:, None])).all()
    assert not set(found.groups.rows) & set(found.slots.rows)
    assert found.grid() is None


def test_a_grid_has_groups_as_rows_and_slots_as_columns():
    matrix = crossing(3, 5)[:, np.random.default_rng(0).permutation(15)]
    found = CountingRows(form_of(matrix, np.r_[np.ones(3), np.full(5, -np.inf)], 1))
    grid = found.grid()
    assert (found.groups.owners[grid] == np.arange(3)[:, None]).all()
    assert (found.slots.owners[grid] == np.arange(5)).all()


def test_soft_uneven_and_empty_rows_count_nothing():
    matrix = np.array([[1, 1, 0], [1, 2, 1], [0, 0, 0], [2, 2, 2]])
    found = CountingRows(form_of(matrix, [1, 1, 0, 1], [1, 1, 0, 5], [3, np.inf, np.inf, np.inf]))
    assert found.counting.tolist() == [False, False, False, True]
    assert (found.fewest[3], found.most[3], len(found.groups.rows)) == (1, 2, 0)
