"""Times weft's array applications beside NumPy on the same cores, and checks that their answers agree.

Usage: by_numpy.py PROGRAM MODEL_FOLDER [--profile] [--once] [NAME]...

The contestants take three turns, or one, and each keeps its best median. Only one of them is awake at a time.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from gpt2 import Model

Problem = tuple[dict[str, np.ndarray], Callable[[], np.ndarray]]


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def matrix_product() -> Problem:
    a, out = normal(2048, 2048), normal(2048, 2048)
    b = a[::-1].copy()
    return {"a": a, "b": b}, lambda: np.matmul(a, b, out=out)


def matrix_by_vector() -> Problem:
    a, v = normal(8192, 4096), normal(4096)
    return {"a": a, "v": v}, lambda: a @ v


def logistic_regression() -> Problem:
    x = normal(100_000, 128)
    labels = (x @ normal(128) > 0).astype(np.float32)

    def solve() -> np.ndarray:
        w = np.zeros(128, np.float32)
        for _ in range(20):
            w = w - x.T @ (1 / (1 + np.exp(-(x @ w))) - labels) / len(x)
        return w

    return {"x": x, "labels": labels}, solve


def convolution() -> Problem:
    images, filters, bias = normal(8, 64, 56, 56), normal(64, 64, 3, 3), normal(64)

    def solve() -> np.ndarray:
        padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (56, 56), axis=(2, 3))
        out = (filters.reshape(64, -1) @ windows.reshape(8, 64 * 9, 56 * 56)).reshape(8, 64, 56, 56)
        out += bias[:, None, None]
        return np.maximum(out, 0, out=out)

    return {"images": images, "filters": filters, "bias": bias}, solve


def poisson() -> Problem:
    n = 2048
    f = normal(n, n).astype(np.float64)

    def solve() -> np.ndarray:
        squares = np.fft.fftfreq(n, 1 / n)[:, None] ** 2 + np.arange(n // 2 + 1) ** 2
        squares[0, 0] = np.inf
        return np.fft.irfft2(np.fft.rfft2(f) * (-1 / squares), (n, n))

    return {"f": f}, solve


def language_model(length: int, piece: int) -> Problem:
    model = Model(Path(sys.argv[2]), length)
    tokens = np.random.default_rng(1).integers(0, len(model.weights["wte.weight"]), length, np.int32)

    def solve() -> np.ndarray:
        return [model.forward(tokens[start : start + piece], start) for start in range(0, length, piece)][-1]

    return {"folder": np.frombuffer(os.fsencode(sys.argv[2]), np.int8), "tokens": tokens}, solve


# Each row has its problem, the name of weft's side, and the environment that it runs in.
ROWS: dict[str, tuple[Callable[[], Problem], str, dict[str, str]]] = {
    "matrix_product": (matrix_product, "matrix_product", {}),
    "matrix_product_no_blas": (matrix_product, "matrix_product", {"WEFT_BLAS": "none"}),
    "matrix_by_vector": (matrix_by_vector, "matrix_by_vector", {}),
    "logistic_regression": (logistic_regression, "logistic_regression", {}),
    "convolution": (convolution, "convolution", {}),
    "poisson": (poisson, "poisson", {}),
    "poisson_no_fftw": (poisson, "poisson", {"WEFT_FFTW": "none"}),
    "gpt2_prompt": (lambda: language_model(128, 128), "gpt2_prompt", {}),
    "gpt2_tokens": (lambda: language_model(32, 1), "gpt2_tokens", {}),
}


def median_seconds(solve: Callable[[], np.ndarray]) -> float:
    samples = []
    for _ in range(8):
        start = time.perf_counter()
        solve()
        samples.append(time.perf_counter() - start)
    time.sleep(0.3)  # until OpenBLAS's threads stop spinning
    return statistics.median(samples[1:])


def compare(name: str, folder: str, flags: list[str]) -> bool:
    problem, twin, environment = ROWS[name]
    inputs, solve = problem()
    np.savez(f"{folder}/inputs.npz", allow_pickle=False, **inputs)
    command = [sys.argv[1], twin, f"{folder}/inputs.npz", f"{folder}/answer.npy"]
    own, peer = [], []
    for turn in range(1 if "--once" in flags else 3):
        peer.append(median_seconds(solve))
        profile = ["--profile"] if "--profile" in flags and turn == 0 else []
        printed = subprocess.run(command + profile, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
        own.append([float(word) for word in printed.stdout.split()])
    wanted = solve().ravel()
    error = np.abs(np.load(f"{folder}/answer.npy") - wanted).max() / np.abs(wanted).max()
    best = min(seconds for _, seconds in own)
    times = f"{own[0][0]:.1f} | {1e3 * best:.1f} | {1e3 * min(peer):.1f} | {best / min(peer):.2f}"
    print(f"| `{name}` | {times} | {error:.0e}{'' if error < 1e-4 else ': WRONG'} |", flush=True)
    return bool(error < 1e-4)


def main() -> int:
    flags = [word for word in sys.argv[3:] if word in ("--profile", "--once")]
    names = [word for word in sys.argv[3:] if word not in flags] or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        sys.exit(f"there is no application '{unknown[0]}'; there are: {' '.join(ROWS)}")
    print(f"| Application | First run, s | weft, ms | NumPy {np.__version__}, ms | Time | Largest difference |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        agreements = [compare(name, folder, flags) for name in names]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
