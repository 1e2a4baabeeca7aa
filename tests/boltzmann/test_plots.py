import numpy as np
import pytest

from lehr import InputError
from lehr.plots.networks import plot_learning, plot_matrices, plot_tiles

FIELDS = [(name, float) for name in ("epoch", "seconds", "training", "validation")]


def image_of(figure):
    return figure.axes[0].images[0]


def test_a_heat_map_is_centred_on_zero_and_its_names_stay_text(tmp_path):
    names = ["$\\bad{$", "b"]
    figure = plot_matrices({"$\\odd$": [[0.5, -np.inf], [-2, 1]], "wide": np.zeros((2, 3))}, tmp_path / "w.png", names)
    assert image_of(figure).get_clim() == (-2, 2)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == names
    assert (tmp_path / "w.png").read_bytes().startswith(b"\x89PNG")


def test_tiles_lie_side_by_side_in_reading_order():
    rows = np.arange(-9.0, 9).reshape(3, 6)
    image = image_of(plot_tiles(rows, (2, 3)))
    assert image.get_array()[1:3, 5:8].tolist() == rows[1].reshape(2, 3).tolist()
    assert (image.get_array().count(), image.get_clim()) == (18, (-9, 9))


@pytest.mark.parametrize("off", [0, -1])
def test_bits_are_square_if_they_can_be_and_otherwise_a_strip(off):
    square, strip = (image_of(plot_tiles(np.where(np.eye(1, length), 1, off))) for length in (9, 7))
    assert (square.get_array().shape, strip.get_array().shape) == ((5, 5), (1, 7))
    assert square.get_clim() == strip.get_clim() == (off, 1)


@pytest.mark.parametrize("shape", [(2, 2), (-2, -3), 6, (1, 2, 3), (1.5, 4)])
def test_a_shape_that_does_not_fit_is_refused(shape):
    with pytest.raises(InputError, match="shape must be"):
        plot_tiles(np.ones((2, 6)), shape)


def test_a_learning_curve_passes_over_what_is_unknown():
    history = np.array([(0, 0, -5, np.nan), (1, 1, np.nan, np.nan), (2, 2, -3, np.nan)], FIELDS)
    (line,) = plot_learning(history).axes[0].lines
    assert (line.get_label(), line.get_xydata().tolist()) == ("training", [[0, -5], [2, -3]])
    assert not plot_learning(history[:0]).axes[0].lines
