"""MIPLIB 3, beside HiGHS, CP-SAT and Local-MIP. Peers have processes of their own, as highspy and ortools clash."""

import csv
import gzip
import math
import multiprocessing
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse

import lehr
from benchmarks.harness import benchmark

SECONDS = 5
# The published values have few digits.
_EQUAL = 1e-4


def _read_by_highs(path):
    import highspy

    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    return highs


def confirmed(path, solution):
    """The value of a `{name: value}` solution in the model as HiGHS reads it, or ∞ if it is not feasible there."""
    lp = _read_by_highs(path).getLp()
    x, entries = np.array([solution[name] for name in lp.col_names_], float), lp.a_matrix_
    sums = sparse.csc_array((entries.value_, entries.index_, entries.start_), (lp.num_row_, lp.num_col_)) @ x
    fractions = (x % 1)[[int(kind) == 1 for kind in lp.integrality_]]
    errors = np.r_[lp.row_lower_ - sums, sums - lp.row_upper_, lp.col_lower_ - x, x - lp.col_upper_, fractions]
    return float(x @ lp.col_cost_ + lp.offset_) if errors.max() <= 1e-6 else math.inf


def by_highs(path):
    highs = _read_by_highs(path)
    for option, value in {"time_limit": float(SECONDS), "mip_rel_gap": 1e-7, "threads": 1}.items():
        highs.setOptionValue(option, value)
    highs.run()
    return highs.getInfo().objective_function_value


def by_local_mip(path):
    import localmip_py

    # It has no option for silence.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    solver = localmip_py.LocalMIP()
    solver.set_model_file(str(path))
    solver.set_time_limit(float(SECONDS))
    solver.run()
    return solver.get_obj_value() if solver.is_feasible() else math.inf


def by_cp_sat(path):
    from ortools.linear_solver.python import model_builder

    model, solver = model_builder.Model(), model_builder.Solver("sat")
    model.import_from_mps_file(str(path))
    solver.set_time_limit_in_seconds(SECONDS)
    solver.set_solver_specific_parameters("num_workers:8")
    found = solver.solve(model) in (model_builder.SolveStatus.OPTIMAL, model_builder.SolveStatus.FEASIBLE)
    return solver.objective_value if found else math.inf


def _processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def _plain_copy(path, folder):
    """Without compression or remarks, which not every peer reads."""
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    copy = Path(folder, path.stem)
    copy.write_text("".join(f"{line}\n" for line in lines[: lines.index("ENDATA") + 1] if not line.startswith("*")))
    return copy


def _shown(gap):
    return "none" if gap == math.inf else "0" if gap <= _EQUAL else f"{gap:.2%}"


@benchmark(cores=2, peers=("scipy", "highspy", "ortools", "localmip"))
def miplib(settings):
    folder = settings.data / "models"
    with (folder / "best_known.csv").open() as file:
        known = {row["file"]: float(row["best_known"]) for row in csv.DictReader(file) if "miplib3/" in row["file"]}
    columns = {"Lehr": [], "HiGHS": [], "CP-SAT": [], "Local-MIP": []}
    with tempfile.TemporaryDirectory() as scratch, _processes(1) as checker, _processes(1) as cp_sat:
        paths = [_plain_copy(folder / name, scratch) for name in known]
        # These two use one core each.
        with _processes(2) as pair:
            local, highs = pair.map(by_local_mip, paths), pair.map(by_highs, paths)
        for (name, best), path, by_tree, by_search in zip(known.items(), paths, highs, local, strict=True):
            results = [lehr.solve(lehr.read(folder / name), seconds=SECONDS, seed=seed) for seed in settings.seeds]
            ours = statistics.mean(checker.submit(confirmed, path, each.as_dict()).result() for each in results)
            values = ours, by_tree, cp_sat.submit(by_cp_sat, path).result(), by_search
            for gaps, value in zip(columns.values(), values, strict=True):
                gaps.append((value - best) / abs(best))
            proofs = [each.seconds for each in results if each.optimal]
            proved = f"{statistics.mean(proofs):.1f} s" if len(proofs) == len(results) else ""
            yield (
                {"model": path.stem} | {key: _shown(gaps[-1]) for key, gaps in columns.items()} | {"proved in": proved}
            )
    for title, most in ("feasible", 1e300), ("within 1%", 0.01), ("within 0.01%", _EQUAL):
        yield {"model": f"**{title}**"} | {key: sum(gap <= most for gap in gaps) for key, gaps in columns.items()}
