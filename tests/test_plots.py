import numpy as np
import pytest

import lehr

pytest.importorskip("matplotlib")


def result_with(rows):
    trace = np.array(rows, [("seconds", float), ("value", float), ("temperature", float)])
    fields = {"feasible": True, "evaluations": 9, "seconds": 0.5, "seed": 0, "method": "anneal", "stop": "done"}
    fields |= {"top_solutions": np.empty((0, 1)), "top_values": np.empty(0)}
    return lehr.Result(solution=np.ones(1), value=7, values=np.array([7]), trace=trace, labels=[0], **fields)


def test_the_figure_shows_the_value_above_the_temperature():
    value, temperature = result_with([(0.1, 3, 2.0), (0.2, 7, 1.0), (0.4, 7, 0.5)]).plot().axes
    assert value.lines[0].get_xydata().tolist() == [[0.1, 3], [0.2, 7], [0.4, 7], [0.5, 7]]
    assert value.get_title() == "anneal: 7 after 0.2 s"
    assert temperature.lines[0].get_ydata().tolist() == [2, 1, 0.5]


@pytest.mark.parametrize("rows", [[], [(0.1, 7, np.nan)]])
def test_a_method_without_temperature_gets_one_panel(rows, tmp_path):
    assert len(result_with(rows).plot(tmp_path / "trace.png").axes) == 1


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_name_chooses_the_format(tmp_path, name, start):
    result_with([(0.1, 7, 1.0)]).plot(tmp_path / name)
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(lehr.InputError, match="must end in"):
        result_with([]).plot(tmp_path / "trace")
