"""Matrices, dimod's models and gzip, as their own libraries write them."""

import gzip
import io
import json
import zipfile

import numpy as np
import pytest
import scipy.io
from scipy import sparse

import lehr
from lehr.formats import source

Q = np.array([[1, 2.5, 0, -4], [0, 3, 2, 0], [0.125, 0, -3, 1], [7, 0, 0, 2]])
SYMMETRIC = Q + Q.T


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def npy_header(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": shape})


def zipped(name, data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, data)
    return file.getvalue()


MATRICES = {
    "npy": (saved(np.save, Q), Q),
    "npy.gz": (gzip.compress(saved(np.save, np.asfortranarray(Q))), Q),
    "npz": (saved(np.savez_compressed, Q=Q), Q),
    "csr": (saved(sparse.save_npz, sparse.csr_array(Q)), Q),
    "coo": (saved(sparse.save_npz, sparse.coo_matrix(Q)), Q),
    "csv": (saved(np.savetxt, Q, delimiter=","), Q),
    "named csv": (saved(np.savetxt, Q, delimiter=",", header="a,b,c,d", comments=""), Q),
    "small": (b"-1 2\n0 3\n", np.array([[-1, 2], [0, 3]])),
    "mtx": (saved(scipy.io.mmwrite, sparse.coo_array(Q)), Q),
    "mtx symmetric": (saved(scipy.io.mmwrite, sparse.coo_array(SYMMETRIC), symmetry="symmetric"), SYMMETRIC),
    "mtx pattern": (saved(scipy.io.mmwrite, sparse.coo_array(Q), field="pattern"), (Q != 0) * 1),
    "mtx array": (saved(scipy.io.mmwrite, Q), Q),
    "mtx symmetric array": (saved(scipy.io.mmwrite, SYMMETRIC, symmetry="symmetric"), SYMMETRIC),
}


@pytest.mark.parametrize("form", MATRICES)
def test_a_matrix_is_the_q_of_a_qubo(read, form):
    data, expected = MATRICES[form]
    problem = read(data)
    assert not problem.maximize
    np.testing.assert_array_equal(problem.linear, np.diag(expected))
    np.testing.assert_array_equal(problem.quadratic.toarray(), np.triu(expected + expected.T, 1))


@pytest.mark.parametrize(
    "data", [MATRICES["mtx symmetric"][0], saved(np.save, SYMMETRIC), saved(np.savetxt, SYMMETRIC)]
)
def test_a_matrix_can_be_read_as_a_graph(read, data):
    np.testing.assert_array_equal(read(data, format="maxcut").quadratic.toarray(), np.triu(SYMMETRIC, 1))


BANNER = "%%MatrixMarket matrix coordinate real general\n"
CSR = {"format": b"csr", "data": [1.0], "indptr": [0, 1, 1]}
BAD = {
    "pickled Python objects": saved(np.save, np.array([{}], object)),
    "limit is": npy_header((10**6, 10**6)),
    "entries; the limit": zipped("Q.npy", npy_header((10**6, 10**6))),
    "variables; the limit": saved(np.savez, **CSR, indices=[0], shape=[10**12, 10**12]),
    "line 2: the header claims": f"{BANNER}{10**12} {10**12} 1\n1 1 1\n",
    "cut short": saved(np.save, Q)[:-1],
    "valid .npz": saved(np.savez, **CSR, indices=[10**9], shape=[2, 2]),
    "the arrays J, h": saved(np.savez, J=Q, h=Q[0]),
    "workbook": zipped("sheet.xml", "<a/>"),
    "must be finite": saved(np.save, np.full((2, 2), np.nan)),
    "square matrix": saved(np.save, Q[:3]),
    "3 rows of 4": saved(np.savetxt, Q[:3]),
    "line 2: a matrix must be square": f"{BANNER}2 3 1\n1 1 1\n",
    "line 2: the header promises 2": f"{BANNER}2 2 2\n1 1 1\n",
    "not a real": BANNER.replace("real", "complex") + "1 1 1\n1 1 1 1\n",
    "gzip data is damaged": gzip.compress(b"2 1\n1 2 1\n")[:-5],
    "not a dimod": '{"a": 1}',
    "line 2: the JSON": '{"a":\n',
    "neither UTF-8": bytes(range(256)),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_container_is_refused(read, message):
    with pytest.raises(lehr.InputError, match=f"problem[,:] .*{message}"):
        read(BAD[message])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: saved(np.savez_compressed, np.array(data))])
def test_contents_over_the_limit_are_refused(read, monkeypatch, pack):
    monkeypatch.setattr(source, "MAX_BYTES", 5000)
    monkeypatch.setattr(source, "_UNMEASURED_BYTES", 100)
    assert read(gzip.compress(b"2 1\n1 2 3" + b" " * 4000)).evaluate([0, 1]) == 3
    with pytest.raises(lehr.InputError, match="limit of 5,000 bytes"):
        read(pack(b" " * 100_000))


def test_a_missing_file_or_a_folder_is_an_input_error(tmp_path):
    for path in tmp_path, tmp_path / "absent":
        with pytest.raises(lehr.InputError, match="cannot be read"):
            lehr.read(path)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("form", ["binary", "json"])
@pytest.mark.parametrize("quadratic", [{}, {("a", 7): 2, (7, ("x", 1)): -0.25}])
def test_a_dimod_model_keeps_its_labels_and_energies(read, vartype, form, quadratic):
    dimod = pytest.importorskip("dimod")
    model = dimod.BQM({"a": 1, 7: -1.5, ("x", 1): 0}, quadratic, 4, vartype)
    problem = read(model.to_file().read() if form == "binary" else json.dumps(model.to_serializable()))
    for sample, energy in dimod.ExactSolver().sample(model).data(["sample", "energy"]):
        assert problem.evaluate(dict(sample)) == energy
