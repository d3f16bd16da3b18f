"""The programs of algebra.cpp beside NumPy's LAPACK and SciPy. Usage: algebra.py PROGRAM [OPTION]... [NAME]..."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from harness import Problem, main, normal


def general(*shape: int) -> np.ndarray:
    return normal(*shape).astype(np.float64)


def definite(*shape: int) -> np.ndarray:
    a = general(*shape)
    return a @ a.swapaxes(-1, -2) + np.eye(shape[-1])


def by_numpy(solve: Callable[..., Any], program: str = "", **inputs: np.ndarray) -> Problem:
    return Problem(inputs, {"NumPy": lambda: solve(*inputs.values())}, program, tolerance=1e-7)


def cholesky() -> Problem:
    a = definite(2048, 2048)
    # The transpose is in LAPACK's order, so SciPy only copies it.
    return Problem({"a": a}, {"SciPy": lambda: scipy.linalg.cholesky(a.T, check_finite=False).T}, tolerance=1e-7)


def solve() -> Problem:
    a, b = general(2048, 2048), general(2048)
    by_transpose = {"SciPy": lambda: scipy.linalg.lu_solve(scipy.linalg.lu_factor(a.T, check_finite=False), b, trans=1)}
    return Problem({"a": a, "b": b}, by_transpose, tolerance=1e-7)


def small_solves(count: int, side: int) -> Problem:
    return by_numpy(np.linalg.solve, "small_solves", a=general(count, side, side), b=general(count, side, 1))


def by_scipy(solve: Callable[[Any, np.ndarray], Any], a: Any, b: np.ndarray) -> Problem:
    inputs = {"offsets": a.indptr.astype(np.int64), "columns": a.indices.astype(np.int32), "values": a.data, "b": b}
    return Problem(inputs, {"SciPy": lambda: solve(a, b)}, tolerance=1e-6)


def laplacian(side: int) -> Any:
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def scattered(rows: int, each: int) -> Any:
    return scipy.sparse.random_array((rows, rows), density=each / rows, format="csr", rng=np.random.default_rng(0))


ROWS: dict[str, Callable[[], Problem]] = {
    "cholesky": cholesky,
    "solve": solve,
    "solves_of_4": partial(small_solves, 200_000, 4),
    "solves_of_8": partial(small_solves, 50_000, 8),
    "sparse_vector": lambda: by_scipy(lambda a, x: a @ x, scattered(200_000, 20), general(200_000)),
    "conjugate_gradients": lambda: by_scipy(
        lambda a, b: scipy.sparse.linalg.cg(a, b, rtol=1e-8)[0], laplacian(256), general(256 * 256)
    ),
    "inv": lambda: by_numpy(np.linalg.inv, a=general(1000, 1000)),
    "qr": lambda: by_numpy(lambda a: np.linalg.qr(a)[0], a=general(1000, 300)),
    "eigh": lambda: by_numpy(np.linalg.eigvalsh, a=definite(200, 200)),
    "svdvals": lambda: by_numpy(np.linalg.svdvals, a=general(1000, 100)),
    "solves_of_16": partial(small_solves, 10_000, 16),
    "small_cholesky": lambda: by_numpy(np.linalg.cholesky, a=definite(100_000, 6, 6)),
    "small_eigh": lambda: by_numpy(np.linalg.eigvalsh, a=definite(100_000, 3, 3)),
    "sparse_columns": lambda: by_scipy(lambda a, x: a @ x, scattered(50_000, 20), general(50_000, 32)),
}

if __name__ == "__main__":
    sys.exit(main(ROWS))
