"""Array programs beside NumPy with OpenBLAS. Usage: applications.py PROGRAM [OPTION]... [NAME]...

WEFT_GPT2 is the folder of the language model.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from gpt2 import Model
from harness import Problem, main, normal


def matrix_product() -> Problem:
    a, out = normal(2048, 2048), normal(2048, 2048)
    b = a[::-1].copy()
    return Problem({"a": a, "b": b}, {"NumPy": lambda: np.matmul(a, b, out=out)})


def matrix_by_vector() -> Problem:
    a, v = normal(8192, 4096), normal(4096)
    return Problem({"a": a, "v": v}, {"NumPy": lambda: a @ v})


def logistic_regression() -> Problem:
    x = normal(100_000, 128)
    labels = (x @ normal(128) > 0).astype(np.float32)

    def solve() -> np.ndarray:
        w = np.zeros(128, np.float32)
        for _ in range(20):
            w = w - x.T @ (1 / (1 + np.exp(-(x @ w))) - labels) / len(x)
        return w

    return Problem({"x": x, "labels": labels}, {"NumPy": solve})


def convolution() -> Problem:
    images, filters, bias = normal(8, 64, 56, 56), normal(64, 64, 3, 3), normal(64)

    def solve() -> np.ndarray:
        padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (56, 56), axis=(2, 3))
        out = (filters.reshape(64, -1) @ windows.reshape(8, 64 * 9, 56 * 56)).reshape(8, 64, 56, 56)
        out += bias[:, None, None]
        return np.maximum(out, 0, out=out)

    return Problem({"images": images, "filters": filters, "bias": bias}, {"NumPy": solve})


def poisson() -> Problem:
    n = 2048
    f = normal(n, n).astype(np.float64)

    def solve() -> np.ndarray:
        squares = np.fft.fftfreq(n, 1 / n)[:, None] ** 2 + np.arange(n // 2 + 1) ** 2
        squares[0, 0] = np.inf
        return np.fft.irfft2(np.fft.rfft2(f) * (-1 / squares), (n, n))

    return Problem({"f": f}, {"NumPy": solve})


def long_transform(points: int) -> Problem:
    x = normal(points).astype(np.float64)
    return Problem({"x": x}, {"NumPy": lambda: np.fft.fft(x).real}, program="long_transform")


def row_transforms() -> Problem:
    m = normal(8192, 1000)
    return Problem({"m": m}, {"NumPy": lambda: np.fft.rfft(m).real})


def language_model(length: int, piece: int) -> Problem:
    model = Model(Path(os.environ["WEFT_GPT2"]), length)
    tokens = np.random.default_rng(1).integers(0, len(model.weights["wte.weight"]), length, np.int32)

    def solve() -> np.ndarray:
        return [model.forward(tokens[start : start + piece], start) for start in range(0, length, piece)][-1]

    folder = np.frombuffer(os.fsencode(os.environ["WEFT_GPT2"]), np.int8)
    return Problem({"folder": folder, "tokens": tokens}, {"NumPy": solve})


def perceptron() -> Problem:
    x, first, second, wanted = normal(4096, 200), normal(200, 100) / 14, normal(100, 10) / 10, normal(4096, 10)

    def solve() -> np.ndarray:
        u, v = first, second
        for _ in range(10):
            hidden = np.tanh(x @ u)
            error = (hidden @ v - wanted) / len(x)
            u, v = u - 0.1 * (x.T @ (error @ v.T * (1 - hidden * hidden))), v - 0.1 * (hidden.T @ error)
        return u

    return Problem({"x": x, "first": first, "second": second, "wanted": wanted}, {"NumPy": solve})


def nearest_neighbours() -> Problem:
    points, queries = normal(20_000, 64), normal(500, 64)

    def solve() -> np.ndarray:
        nearness = 2 * queries @ points.T - (points * points).sum(1)
        return np.sort(np.partition(nearness, -10)[:, -10:])[:, ::-1]

    return Problem({"points": points, "queries": queries}, {"NumPy": solve})


ROWS: dict[str, Callable[[], Problem]] = {
    "matrix_product": matrix_product,
    "matrix_by_vector": matrix_by_vector,
    "logistic_regression": logistic_regression,
    "convolution": convolution,
    "poisson": poisson,
    "with_fftw": lambda: replace(poisson(), program="poisson", environment={"WEFT_FFTW": "libfftw3.so.3"}),
    "long_transform": lambda: long_transform(1 << 20),
    "prime_transform": lambda: long_transform(100_003),
    "row_transforms": row_transforms,
    "gpt2_prompt": lambda: language_model(128, 128),
    "gpt2_tokens": lambda: language_model(32, 1),
    "perceptron": perceptron,
    "nearest_neighbours": nearest_neighbours,
}

if __name__ == "__main__":
    sys.exit(main(ROWS))
