"""The programs of algebra.cpp beside NumPy's LAPACK and SciPy. Usage: algebra.py PROGRAM [OPTION]... [NAME]..."""

import sys
from collections.abc import Callable
from dataclasses import replace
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


def without_library(program: str, problem: Problem) -> Problem:
    return replace(problem, program=program, environment={"WEFT_LAPACK": "none"})


def conjugate_gradients() -> Problem:
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(256, 256))
    a, b = scipy.sparse.kronsum(line, line, format="csr"), general(256 * 256)
    inputs = {"offsets": a.indptr.astype(np.int64), "columns": a.indices.astype(np.int32), "values": a.data, "b": b}
    return Problem(inputs, {"SciPy": lambda: scipy.sparse.linalg.cg(a, b, rtol=1e-8)[0]}, tolerance=1e-6)


ROWS: dict[str, Callable[[], Problem]] = {
    "cholesky": cholesky,
    "solve": solve,
    "inv": lambda: by_numpy(np.linalg.inv, a=general(2048, 2048)),
    "qr": lambda: by_numpy(lambda a: np.linalg.qr(a)[0], a=general(2048, 1024)),
    "eigh": lambda: by_numpy(np.linalg.eigvalsh, a=definite(2048, 2048)),
    "svdvals": lambda: by_numpy(np.linalg.svdvals, a=general(2048, 1024)),
    "inverses_of_40": lambda: by_numpy(np.linalg.inv, "inverses", a=general(2000, 40, 40)),
    "own_cholesky": lambda: without_library("cholesky", cholesky()),
    "own_solve": lambda: without_library("solve", solve()),
    "conjugate_gradients": conjugate_gradients,
}

if __name__ == "__main__":
    sys.exit(main(ROWS))
