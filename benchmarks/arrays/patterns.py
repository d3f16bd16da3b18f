"""Single passes beside the strongest peers that a user could pick. Usage: patterns.py PROGRAM [OPTION]... [NAME]...

Each has 2^25 elements. Peers write to outputs that were allocated beforehand, on all cores where their experts would.
"""

import sys
from collections.abc import Callable
from typing import Any

import halide as hl
import numba
import numpy as np
from harness import Problem, Solver, main, normal
from numba import prange

SIZE = 1 << 25
LANES = 16


def by_numba(kernel: Callable[..., None], out: np.ndarray, *inputs: np.ndarray) -> Solver:
    compiled = numba.njit(kernel, parallel="prange" in kernel.__code__.co_names, fastmath={"reassoc", "contract"})

    def solve() -> np.ndarray:
        compiled(out, *inputs)
        return out

    return solve


def by_halide(define: Callable[[Any], Any], x: np.ndarray, out: np.ndarray) -> Solver:
    """Halide's first index is the innermost axis."""
    pipeline = hl.Pipeline(define(hl.Buffer(x)))
    buffer = hl.Buffer(out)

    def solve() -> np.ndarray:
        pipeline.realize(buffer)
        return out

    return solve


def softmax() -> Problem:
    m = normal(SIZE // 4096, 4096)

    def define(image: Any) -> Any:
        x, y, lane = hl.Var(), hl.Var(), hl.Var()
        rounds, lanes = hl.RDom([(0, 4096 // LANES)]), hl.RDom([(0, LANES)])
        most_by_lane, most, power, sum_by_lane, scale, out = (hl.Func() for _ in range(6))
        most_by_lane[lane, y] = hl.f32(-1e38)
        most_by_lane[lane, y] = hl.max(most_by_lane[lane, y], image[rounds.x * LANES + lane, y])
        most[y] = hl.maximum(most_by_lane[lanes.x, y])
        power[x, y] = hl.exp(image[x, y] - most[y])
        sum_by_lane[lane, y] = hl.f32(0)
        sum_by_lane[lane, y] += power[rounds.x * LANES + lane, y]
        scale[y] = 1 / hl.sum(sum_by_lane[lanes.x, y])
        out[x, y] = power[x, y] * scale[y]
        out.vectorize(x, LANES).parallel(y, 16)
        for stage in (most_by_lane, sum_by_lane):
            stage.compute_at(out, y).vectorize(lane, LANES).update().vectorize(lane, LANES)
        power.compute_at(out, y).vectorize(x, LANES)
        most.compute_at(out, y)
        scale.compute_at(out, y)
        return out

    return Problem({"m": m}, {"Halide": by_halide(define, m, np.empty_like(m))})


def stencil_3d() -> Problem:
    cube = normal(256, 256, 512)

    def define(image: Any) -> Any:
        x, y, z = hl.Var(), hl.Var(), hl.Var()
        at, out = hl.BoundaryConditions.repeat_edge(image), hl.Func()
        around = at[x, y, z - 1] + at[x, y, z + 1] + at[x, y - 1, z] + at[x, y + 1, z]
        out[x, y, z] = hl.f32(0.125) * (at[x, y, z] + around + at[x - 1, y, z] + at[x + 1, y, z])
        return out.vectorize(x, LANES).parallel(z, 8)

    return Problem({"cube": cube}, {"Halide": by_halide(define, cube, np.empty_like(cube))})


def blur() -> Problem:
    m = normal(4096, 8192)

    def define(image: Any) -> Any:
        x, y, strip, row = hl.Var(), hl.Var(), hl.Var(), hl.Var()
        at, across, out = hl.BoundaryConditions.repeat_edge(image), hl.Func(), hl.Func()
        across[x, y] = (at[x - 2, y] + at[x + 2, y] + 4 * (at[x - 1, y] + at[x + 1, y]) + 6 * at[x, y]) / 16
        near = across[x, y - 1] + across[x, y + 1]
        out[x, y] = (across[x, y - 2] + across[x, y + 2] + 4 * near + 6 * across[x, y]) / 16
        out.split(y, strip, row, 128).parallel(strip).vectorize(x, LANES)
        across.store_at(out, strip).compute_at(out, row).vectorize(x, LANES)
        return out

    return Problem({"m": m}, {"Halide": by_halide(define, m, np.empty_like(m))})


def turned(image: Any, rank: int) -> Any:
    """Reverses the axes, in blocks of 8 x 8 that are turned in registers."""
    axes, out = [hl.Var() for _ in range(rank)], hl.Func()
    x, y = axes[0], axes[-1]
    xo, yo, xi, yi = hl.Var(), hl.Var(), hl.Var(), hl.Var()
    block = hl.Func()
    block[tuple(axes)] = image[tuple(axes)]
    out[tuple(axes)] = block[tuple(reversed(axes))]
    out.tile(x, y, xo, yo, x, y, 64, 64).tile(x, y, xi, yi, 8, 8).reorder(xi, yi, x, y, xo, *axes[1:-1], yo)
    out.vectorize(xi).unroll(yi).parallel(yo)
    block.compute_at(out, x).vectorize(x).unroll(y)
    return out


def transpose() -> Problem:
    m = normal(4096, 8192)
    return Problem({"m": m}, {"Halide": by_halide(lambda image: turned(image, 2), m, np.empty((8192, 4096), m.dtype))})


def reversed_axes() -> Problem:
    cube = normal(256, 256, 512)
    out = np.empty((512, 256, 256), cube.dtype)
    return Problem({"cube": cube}, {"Halide": by_halide(lambda image: turned(image, 3), cube, out)})


def in_place_sort(x: np.ndarray) -> Solver:
    """NumPy's vector sort, which takes one thread."""
    out = np.empty_like(x)

    def solve() -> np.ndarray:
        np.copyto(out, x)
        out.sort()
        return out

    return solve


def sort() -> Problem:
    return Problem({"x": normal(SIZE)}, {"NumPy": in_place_sort(normal(SIZE))})


def row_sort() -> Problem:
    m = normal(SIZE // 4096, 4096)
    return Problem({"m": m}, {"NumPy": in_place_sort(m)})


def column_scan() -> Problem:
    m = normal(4096, 8192)

    def kernel(out: np.ndarray, m: np.ndarray) -> None:
        for band in prange(m.shape[1] // 4096):
            columns = slice(band * 4096, band * 4096 + 4096)
            total = np.zeros(4096, np.float32)
            for row in range(m.shape[0]):
                source, target = m[row, columns], out[row, columns]
                for k in range(4096):
                    total[k] += source[k]
                    target[k] = total[k]

    return Problem({"m": m}, {"Numba": by_numba(kernel, np.empty_like(m), m)})


def row_scan() -> Problem:
    m = normal(SIZE // 4096, 4096)

    def kernel(out: np.ndarray, m: np.ndarray) -> None:
        for row in prange(m.shape[0]):
            total = np.float32(0)
            for k in range(m.shape[1]):
                total += m[row, k]
                out[row, k] = total

    return Problem({"m": m}, {"Numba": by_numba(kernel, np.empty_like(m), m)})


def running_maximum() -> Problem:
    x = normal(SIZE)

    def kernel(out: np.ndarray, x: np.ndarray) -> None:
        most = x[0]
        for k in range(len(x)):
            most = max(most, x[k])
            out[k] = most

    return Problem({"x": x}, {"Numba": by_numba(kernel, np.empty_like(x), x)})


def scatter_add() -> Problem:
    x, keys = normal(SIZE), np.random.default_rng(1).integers(0, 1 << 18, SIZE, np.int32)

    def kernel(out: np.ndarray, x: np.ndarray, keys: np.ndarray, own: np.ndarray) -> None:
        for part in prange(len(own)):
            sums = own[part]
            sums[:] = 0
            for k in range(len(x) * part // len(own), len(x) * (part + 1) // len(own)):
                sums[keys[k]] += x[k]
        out[:] = own.sum(axis=0)

    own = np.empty((numba.get_num_threads(), 1 << 18), np.float32)
    return Problem({"x": x, "keys": keys}, {"Numba": by_numba(kernel, np.empty(1 << 18, np.float32), x, keys, own)})


def reduce_by_key() -> Problem:
    x, keys = normal(SIZE), (np.random.default_rng(1).random(SIZE) < 1 / 16).cumsum(dtype=np.int32)

    def kernel(out: np.ndarray, x: np.ndarray, keys: np.ndarray, heads: np.ndarray) -> None:
        count, total = 0, x[0]
        for k in range(1, len(x)):
            out[count], heads[count] = total, keys[k - 1]
            is_new = keys[k] != keys[k - 1]
            count += is_new
            total = x[k] + (np.float32(0) if is_new else total)
        out[count], heads[count] = total, keys[-1]

    out = np.empty(keys[-1] - keys[0] + 1, np.float32)
    return Problem({"x": x, "keys": keys}, {"Numba": by_numba(kernel, out, x, keys, np.empty(len(out), np.int32))})


def half_saxpy() -> Problem:
    x = normal(SIZE).astype(np.float16)

    def define(image: Any) -> Any:
        k, out = hl.Var(), hl.Func()
        half, single = hl.Float(16), hl.Float(32)
        product = hl.cast(half, hl.cast(single, image[k]) * hl.f32(2.5))
        out[k] = hl.cast(half, hl.cast(single, product) + hl.cast(single, image[SIZE - 1 - k]))
        return out.vectorize(k, LANES).parallel(k, 4096)

    return Problem({"x": x}, {"Halide": by_halide(define, x, np.empty_like(x))}, tolerance=2e-3)


ROWS = [softmax, stencil_3d, blur, transpose, reversed_axes, sort, row_sort, column_scan, row_scan, running_maximum]
ROWS += [scatter_add, reduce_by_key, half_saxpy]

if __name__ == "__main__":
    sys.exit(main({row.__name__: row for row in ROWS}))
