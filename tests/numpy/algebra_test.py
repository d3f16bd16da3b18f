"""Holds weft's linear algebra against NumPy's and SciPy's, on seeded matrices. Usage: algebra_test.py PROGRAM SIDE..."""

import subprocess
import sys
import tempfile

import numpy as np

try:
    import scipy.linalg
    import scipy.sparse
except ImportError:
    print("no SciPy")
    sys.exit(77)


def make_case(side: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(side)
    a = random.normal(size=(2, side, side))
    return {
        "a": a,
        "b": random.normal(size=(2, side, 3)),
        "definite": a @ a.swapaxes(1, 2) + side * np.eye(side),
        "tall": random.normal(size=(2, side + 3, side)),
        "rows": random.integers(0, side, 4 * side),
        "columns": random.integers(0, side, 4 * side),
        "values": random.normal(size=4 * side),
    }


def wanted_of(case: dict[str, np.ndarray]) -> dict[str, object]:
    a, b, definite, tall = (case[name] for name in ("a", "b", "definite", "tall"))
    thin = scipy.sparse.coo_matrix((case["values"], (case["rows"], case["columns"])), a.shape[1:]).tocsr()
    return {
        "cholesky": np.linalg.cholesky(definite),
        "factors": [scipy.linalg.lu_factor(one)[0] for one in a],
        "pivots": [scipy.linalg.lu_factor(one)[1] for one in a],
        "solve": np.linalg.solve(a, b),
        "solve_triangular": [scipy.linalg.solve_triangular(one, right) for one, right in zip(definite, b)],
        "inv": np.linalg.inv(a),
        "sign": np.linalg.slogdet(a)[0],
        "logarithm": np.linalg.slogdet(a)[1],
        "q": [np.linalg.qr(one)[0] for one in tall],
        "wide_r": [np.linalg.qr(one.T)[1] for one in tall],
        "eigenvalues": np.linalg.eigvalsh(definite),
        "svdvals": np.linalg.svd(tall, compute_uv=False),
        "lstsq": [np.linalg.lstsq(one.T, right, rcond=None)[0] for one, right in zip(tall, b)],
        "sparse_columns": thin.indices,
        "sparse_product": thin.T @ b[0],
    }


with tempfile.TemporaryDirectory() as folder:
    cases = {f"{folder}/{side}": make_case(int(side)) for side in sys.argv[2:]}
    for stem, case in cases.items():
        np.savez(stem + ".npz", **case)
    subprocess.run([sys.argv[1], *cases], check=True)
    for stem, case in cases.items():
        for name, given in wanted_of(case).items():
            got, wanted = np.load(f"{stem}-{name}.npy"), np.asarray(given)
            assert got.shape == wanted.shape, (stem, name, got.shape, wanted.shape)
            assert np.abs(got - wanted).max() <= 1e-9 * np.abs(wanted).max(), (stem, name, got, wanted)
print(f"{len(cases)} cases agree with NumPy {np.__version__} and SciPy {scipy.__version__}")
