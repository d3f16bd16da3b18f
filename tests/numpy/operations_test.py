"""Holds weft's operations against NumPy's, on seeded random shapes. Usage: operations_test.py PROGRAM CASES"""

import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np


def updated(a: np.ndarray, k: int, v: np.ndarray) -> np.ndarray:
    a = a.copy()
    a[:, :k] = v
    return a


def padded(a: np.ndarray, axis: int, before: int, after: int, mode: str, **rest: float) -> np.ndarray:
    if mode in ("reflect", "wrap") and a.shape[axis] != 0:
        # Before 2.0, NumPy keeps the period past the extent only where it pads both sides by whole periods.
        width = 40 * max(a.shape[axis] - (mode == "reflect"), 1)
        return a.take(np.pad(np.arange(a.shape[axis]), width, mode)[width - before :][: before + a.shape[axis] + after], axis)
    return np.pad(a, [(before, after) if k == axis else (0, 0) for k in range(a.ndim)], mode, **rest)


def operations(a, b, m, v, n, picks, k, rows, **_) -> dict:
    return {
        "broadcast": lambda: np.where(a > v, m, a.sum(1)[:, None]),
        "broadcast_to": lambda: np.broadcast_to(m, a.shape),
        "update": lambda: updated(a, k, v),
        "sum": lambda: n.sum((0, -1), keepdims=True),
        "mean": lambda: n.mean((0, 1)),
        "maximum": lambda: a.max((2, 0)),
        "argmin": lambda: n.argmin(1, keepdims=True),
        "argmax": lambda: n.transpose(1, 0, 2).reshape(n.shape[1], n.shape[0] * n.shape[2]).argmax(1),
        "any_of": lambda: (n > 3).any((1, 2)),
        "variance": lambda: a.var(1),
        "stddev": lambda: (a + 1j * a * a).std((0, 2), keepdims=True),
        "cumsum": lambda: n.cumsum(0),
        "scanr": lambda: padded(a, 1, 0, 1, "constant", constant_values=1)[:, ::-1].cumsum(1)[:, ::-1],
        "sort": lambda: np.sort(a, 1),
        "argsort": lambda: np.argsort(-n, kind="stable"),
        "argsort_by": lambda: np.argsort(abs(n), 0, kind="stable"),
        "top_k": lambda: np.argsort(-n, 1, kind="stable")[:, :k],
        "median": lambda: np.median(n),
        "quantile": lambda: np.quantile(a, 0.3, 1),
        "concat": lambda: np.concatenate([a, -a, a]),
        "stack": lambda: np.stack([m] * 10, -2),
        "roll": lambda: np.roll(a, k - 7, 1),
        "pad_constant": lambda: padded(a, 0, 2, k, "constant", constant_values=5),
        "pad_clamp": lambda: padded(a, 2, 1, 3, "edge"),
        "pad_mirror": lambda: padded(a, 1, 7, k, "reflect"),
        "pad_wrap": lambda: padded(a, 2, k, 7, "wrap"),
        "take": lambda: a.take(picks, 1),
        "linspace": lambda: np.linspace(-1, 2.5, k),
        "matmul": lambda: a @ b,
        "matmul_broadcast": lambda: a[:, None] @ b,
        "matmul_matrix": lambda: m @ b,
        "matmul_vector": lambda: a @ v,
        "vector_matmul": lambda: v @ b,
        "matmul_complex": lambda: (m + 1j * m * m) @ (b - 1j * b),
        "einsum": lambda: np.einsum("pqr,prs->sq", a, b),
        "einsum_three": lambda: np.einsum("pqr,prs,qr->sp", a, b, m),
        "einsum_five": lambda: np.einsum("ar,br,r,bt,ct->ca", m, m, v, m, m),
        "einsum_trace": lambda: np.einsum("pqq", a @ m.T),
        "einsum_integers": lambda: np.einsum("pqr,ptr->qpt", n, n, dtype=np.int64),
        "products": lambda: (a[..., None] * b[:, None]).sum(2),
        "fft": lambda: np.fft.fft(a, axis=0),
        "ifft": lambda: np.fft.ifft(a + 1j * a * a),
        "rfft": lambda: np.fft.rfft(n, axis=1),
        "irfft": lambda: np.fft.irfft(padded(a + 1j * a * a, 1, 0, 1, "constant"), k + 1, axis=1),
        "records": lambda: rows[["id", "place", "inner"]].astype(PACKED),
    }


PACKED = np.dtype([("id", "<i2"), ("place", "<f8", (2,)), ("inner", [("phase", "<c8"), ("flag", "?")])])


def make_case(number: int) -> dict:
    random = np.random.default_rng(number)
    p, q, r, s = (3, 17, 5, 33) if number == 0 else random.choice([0, 1, 1, 2, 3, 4, 5, 9, 18], 4)
    order = "<>"[number % 2]
    inner = [("phase", order + "c8"), ("flag", "?")]
    fields = [("name", "U3"), ("inner", inner), ("place", order + "f8", (2,)), ("when", "M8[s]"), ("id", order + "i2")]
    rows = np.zeros(q, np.dtype(fields, align=number % 4 < 2))
    rows["id"], rows["place"] = random.integers(-999, 999, q), random.normal(size=(q, 2))
    rows["inner"]["phase"], rows["inner"]["flag"] = random.normal(size=q) * (1 + 2j), random.random(q) < 0.5
    return {
        "a": np.asarray(random.normal(size=(p, q, r)).astype(order + "f8"), order="CF"[number % 3 == 0]),
        "b": random.normal(size=(p, r, s)),
        "m": random.normal(size=(q, r)),
        "v": random.normal(size=r),
        "n": random.integers(-5, 6, (p, q, r), np.int16),
        "picks": random.integers(0, max(q, 1), (2, min(q, s)), np.int32),
        "k": np.int32(random.integers(0, q + 1)),
        "rows": rows,
    } | ({"spare": np.zeros(1)} if number % 2 else {})


def check(stem: str, inputs: dict) -> int:
    for name, operation in operations(**inputs).items():
        path, context = f"{stem}-{name}.npy", (stem, name, inputs["a"].shape)
        try:
            wanted = np.asarray(operation())
        except (ValueError, IndexError):
            # NumPy refuses to reduce an empty axis even for no results.
            assert not os.path.exists(path) or np.load(path).size == 0, context
            continue
        if wanted.dtype.kind == "f" and np.isnan(wanted).any():
            assert not os.path.exists(path), context  # where NumPy gives NaN for an empty axis, weft refuses
            continue
        got = np.load(path)
        assert got.shape == wanted.shape and got.dtype == wanted.dtype.newbyteorder("<"), (*context, got, wanted)
        same = np.allclose(got, wanted, 1e-10, 1e-10) if got.dtype.kind in "fc" else np.array_equal(got, wanted)
        assert same, (*context, got, wanted)
    with np.load(stem + "-copy.npz") as copy:
        assert copy.files == ["rows", "größe"] and np.array_equal(copy["größe"], inputs["a"]), stem
        assert np.array_equal(copy["rows"], np.load(stem + "-records.npy")), stem
    return len(operations(**inputs))


warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as folder:
    cases = [make_case(number) for number in range(int(sys.argv[2]))]
    for number, case in enumerate(cases):
        (np.savez_compressed if number % 3 == 1 else np.savez)(f"{folder}/{number}.npz", **case)
    subprocess.run([sys.argv[1], folder, sys.argv[2]], check=True)
    count = sum(check(f"{folder}/{number}", case) for number, case in enumerate(cases))
print(f"{count} results agree with NumPy {np.__version__}")
