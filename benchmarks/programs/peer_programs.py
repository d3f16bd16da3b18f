"""The whole programs as an expert writes them in an array library, with the sizes and the inputs of weft's."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from libraries import Array, Call, NumPy


class Setting:
    """The twin of the class in setting.hpp."""

    def __init__(self, library: NumPy, is_full: bool) -> None:
        self.library, self.is_full, self.inputs = library, is_full, 0

    def size(self, full: int, small: int) -> int:
        return full if self.is_full else small

    def numbers(self, shape: tuple[int, ...], low: float = -1, high: float = 1) -> np.ndarray:
        self.inputs += 1
        bits = np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(self.inputs * 0x9E3779B9 % 2**32)
        for odd in (0x7FEB352D, 0x846CA68B):
            bits ^= bits >> 16
            bits *= np.uint32(odd)
        uniform = (bits >> 8).astype(np.float32) * np.float32(2**-24)
        return (np.float32(low) + (np.float32(high) - np.float32(low)) * uniform).reshape(shape)

    def input(self, *shape: int, kind: str = "float32", low: float = -1, high: float = 1) -> Array:
        return self.library.cast(self.library.put(self.numbers(shape, low, high)), kind)


def language_model(s: Setting, task: str) -> Call:
    """A token always takes the position after the prompt, which spares the peers a mask and a changing length."""
    lib = s.library
    words, d, layer_count, heads = s.size(50257, 50), s.size(768, 16), s.size(12, 2), s.size(12, 2)
    positions = s.size(1024, 16)

    def linear(rows: int, columns: int) -> tuple[Array, Array]:
        return s.input(rows, columns, low=-0.2, high=0.2), s.input(columns)

    def norm() -> tuple[Array, Array]:
        return s.input(d), s.input(d)

    embedding, places = s.input(words, d, low=-0.2, high=0.2), s.input(positions, d, low=-0.2, high=0.2)
    layers = [
        (norm(), linear(d, 3 * d), linear(d, d), norm(), linear(d, 4 * d), linear(4 * d, d)) for _ in range(layer_count)
    ]
    weights = embedding, places, layers, norm()

    def layer(x: Array, keys: Array, values: Array, parts: Any, start: int) -> tuple[Array, Array, Array]:
        first_norm, mixing, joining, second_norm, widening, narrowing = parts
        count = len(x)
        qkv = lib.linear(lib.layer_norm(x, *first_norm), *mixing).reshape(count, 3, heads, d // heads)
        q, k, v = (qkv[:, part].swapaxes(0, 1) for part in range(3))
        keys, values = lib.write(keys, start, k), lib.write(values, start, v)
        mixed = lib.attention(q, keys[:, : start + count], values[:, : start + count], (d // heads) ** -0.5, count > 1)
        x = x + lib.linear(mixed.swapaxes(0, 1).reshape(count, d), *joining)
        hidden = lib.gelu(lib.linear(lib.layer_norm(x, *second_norm), *widening))
        return x + lib.linear(hidden, *narrowing), keys, values

    def forward(cache: Any, given: Any, tokens: Array, start: int, apply: Callable[..., Any]) -> tuple[Any, Array]:
        embedding, places, layers, last_norm = given
        x, kept = embedding[tokens] + places[start : start + len(tokens)], []
        for (keys, values), parts in zip(cache, layers, strict=True):
            x, keys, values = apply(x, keys, values, parts, start)
            kept.append((keys, values))
        return kept, lib.layer_norm(x, *last_norm) @ embedding.T

    def zeros() -> Array:
        return lib.put(np.zeros((heads, positions, d // heads), np.float32))

    cache, prompt = [(zeros(), zeros()) for _ in layers], lib.put(np.arange(positions // 2))
    # All layers share one compiled function.
    compiled = functools.partial(forward, apply=lib.fused(layer) if lib.module == "torch" else layer)
    if task == "prompt":
        return lib.with_state(functools.partial(compiled, start=0), cache, weights, prompt)
    cache, _ = forward(cache, weights, prompt, 0, layer)

    def add_token(cache: Any, given: Any, token: Array) -> tuple[Any, Any]:
        cache, logits = compiled(cache, given, token, positions // 2)
        return cache, (logits, logits.argmax()) if task == "generate" else logits

    call = lib.with_state(add_token, cache, weights, lib.put(np.array([1])))

    def generate() -> Array:
        logits, likeliest = call()
        likeliest.item()
        return logits

    return generate if task == "generate" else call


def one_part(s: Setting, function: Callable[..., Any], *arguments: Any) -> Call:
    return s.library.prepared(s.library.fused(function), *arguments)


def loop(s: Setting, count: int, step: Callable[..., Any], start: Any, *constants: Array) -> Call:
    """The step takes the state and then the constants."""
    lib, fused = s.library, s.library.fused(step)
    return lib.prepared(lambda first, *rest: lib.repeat(count, first, lambda x: fused(x, *rest)), start, *constants)


def matmul_half(s: Setting) -> Call:
    n = s.size(4096, 16)
    return s.library.prepared(lambda a, b: a @ b, s.input(n, n, kind="float16"), s.input(n, n, kind="float16"))


def perceptron(s: Setting, kind: str, wants_gradient: bool) -> Call:
    lib, n, d = s.library, s.size(8192, 16), s.size(768, 8)
    x = s.input(n, d, kind=kind)
    first = s.input(d, 4 * d, kind=kind, low=-0.2, high=0.2), s.input(4 * d, kind=kind)
    parameters = (*first, s.input(4 * d, d, kind=kind, low=-0.2, high=0.2), s.input(d, kind=kind))

    def output(parameters: Any, x: Array) -> Array:
        return x + lib.linear(lib.gelu(lib.linear(x, *parameters[:2])), *parameters[2:])

    if not wants_gradient:
        return one_part(s, output, parameters, x)
    loss = lib.fused(lambda at, x, wanted: (lib.cast(output(at, x) - wanted, "float32") ** 2).sum() / n)
    return lib.prepared(
        lambda at, *data: lib.gradient(lambda near: loss(near, *data), at), parameters, x, s.input(n, d, kind=kind)
    )


def linear_batch_32(s: Setting) -> Call:
    n, d = s.size(32, 8), s.size(8192, 16)
    x, weights = s.input(n, d, kind="float16"), s.input(d, d, kind="float16")
    return one_part(s, lambda x, weights: s.library.gelu(x) @ weights, x, weights)


def attention(s: Setting) -> Call:
    operands = [s.input(s.size(32, 2), s.size(4096, 16), s.size(64, 8), kind="float16") for _ in range(3)]
    return s.library.prepared(lambda q, k, v: s.library.attention(q, k, v, 0.125, False), *operands)


def convolution(s: Setting, kind: str) -> Call:
    n, c, side = s.size(32, 2), s.size(128, 8), s.size(56, 6)

    def layer(images: Array, filters: Array, bias: Array) -> Array:
        return (s.library.convolution(images, filters) + bias[:, None, None]).clip(min=0)

    return one_part(s, layer, *[s.input(*shape, kind=kind) for shape in [(n, c, side, side), (c, c, 3, 3), (c,)]])


def launch_loop(s: Setting) -> Call:
    def step(plate: Array) -> Array:
        p = s.library.clamped(plate)
        return 0.2 * (plate + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])

    n = s.size(1024, 12)
    return loop(s, s.size(100, 6), step, s.input(n, n))


def run_loop(s: Setting) -> Call:
    """The host reads each count, as it does in weft's program."""
    n = s.size(1 << 20, 500)
    x, count_below = s.input(n, low=0), s.library.fused(lambda x, limit: (x < limit).sum())
    # A plain number would be compiled into the function.
    number = s.library.xp.tensor if s.library.module == "torch" else np.float32

    def bisect() -> np.ndarray:
        low, high = 0.0, 1.0
        for _ in range(s.size(20, 8)):
            middle = (low + high) / 2
            low, high = (middle, high) if count_below(x, number(middle)).item() < n // 2 else (low, middle)
        return np.array([low, high])

    return bisect


def acond_rescale(s: Setting) -> Call:
    def step(x: Array, rate: Array) -> Array:
        grown = rate * x
        largest = abs(grown).max()
        return s.library.xp.where(largest > 100, grown / largest, grown)

    n = s.size(1 << 16, 300)
    rate = s.input(n, low=1, high=2)
    return loop(s, s.size(50, 12), step, s.input(n), rate)


def conjugate_gradients(s: Setting) -> Call:
    """It makes every round with no test, as weft's does with one."""
    lib, side = s.library, s.size(1024, 12)
    near = np.arange(side * side, dtype=np.int32)[:, None] + np.array([-side, -1, 0, 1, side], np.int32)
    inside = (near >= 0) & (near < side * side)
    entries = np.broadcast_to([-1, -1, 4.5, -1, -1], near.shape)[inside]
    matrix = lib.sparse(np.concatenate([[0], inside.sum(1).cumsum()]).astype(np.int32), near[inside], entries)

    @lib.fused
    def advance(x: Array, r: Array, p: Array, error: Array, q: Array) -> tuple[Array, ...]:
        length = error / (p * q).sum()
        r = r - length * q
        next_error = (r * r).sum()
        return x + length * p, r, r + next_error / error * p, next_error

    def solve(b: Array, matrix: Any) -> Array:
        start = b * 0, b, b, (b * b).sum()
        return lib.repeat(s.size(100, 10), start, lambda state: advance(*state, lib.times(matrix, state[2])))[0]

    return lib.direct(solve, s.input(side * side, kind="float64"), matrix)


def harris(s: Setting) -> Call:
    n = s.size(8192, 36)

    def neighbours(image: Array) -> Callable[[int, int], Array]:
        p = s.library.clamped(image)
        return lambda i, j: p[1 + i : 1 + i + n, 1 + j : 1 + j + n]

    def box_sum(image: Array) -> Array:
        v = neighbours(image)
        return v(-1, -1) + v(-1, 0) + v(-1, 1) + v(0, -1) + image + v(0, 1) + v(1, -1) + v(1, 0) + v(1, 1)

    def corners(image: Array) -> Array:
        v = neighbours(image)
        x = (v(-1, 1) - v(-1, -1) + 2 * (v(0, 1) - v(0, -1)) + v(1, 1) - v(1, -1)) / 12
        y = (v(1, -1) - v(-1, -1) + 2 * (v(1, 0) - v(-1, 0)) + v(1, 1) - v(-1, 1)) / 12
        xx, yy, xy = box_sum(x * x), box_sum(y * y), box_sum(x * y)
        return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

    return one_part(s, corners, s.input(n, n))


def fdtd(s: Setting, full: int, small: int) -> Call:
    n, roll = s.size(full, small), s.library.xp.roll

    def step(fields: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ex, ey, hz = fields
        ex, ey = ex + 0.5 * (roll(hz, 1, 1) - hz), ey + 0.5 * (roll(hz, 1, 0) - hz)
        return ex, ey, hz - 0.7 * (roll(ex, -1, 1) - ex + roll(ey, -1, 0) - ey)

    call = loop(s, s.size(100, 4), step, (s.input(n, n), s.input(n, n), s.input(n, n)))
    return lambda: call()[2]


def lorenz(s: Setting) -> Call:
    """Each coordinate is an array of its own, so that a step is one pass."""
    lib, dt = s.library, 0.005

    def slope(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
        return 10 * (y - x), x * (28 - z) - y, x * y - 2.667 * z

    @lib.fused
    def step(v: tuple[Array, ...]) -> tuple[Array, ...]:
        a = slope(*v)
        b = slope(*[v[k] + dt / 2 * a[k] for k in range(3)])
        c = slope(*[v[k] + dt / 2 * b[k] for k in range(3)])
        d = slope(*[v[k] + dt * c[k] for k in range(3)])
        return tuple(v[k] + dt / 6 * (a[k] + 2 * b[k] + 2 * c[k] + d[k]) for k in range(3))

    def solve(starts: Array) -> Array:
        return lib.xp.stack(lib.repeat(s.size(200, 10), tuple(starts[:, k] for k in range(3)), step), 1)

    return lib.prepared(solve, s.input(s.size(1 << 20, 40), 3))


def iterate_of_map(s: Setting) -> Call:
    """Ten rounds are unrolled, so that a compiler makes one pass of them."""

    def ten_rounds(x: Array, rate: Array) -> Array:
        for _ in range(10):
            x = rate * x * (1 - x)
        return x

    n = s.size(1 << 24, 100)
    rate = s.input(n, low=2.5, high=3.2)
    return loop(s, s.size(200, 10) // 10, ten_rounds, s.input(n, low=0.1, high=0.9), rate)


def spmv(s: Setting) -> Call:
    n = s.size(1 << 21, 50)
    rows = np.arange(n + 1, dtype=np.int32)
    starts = 32 * rows - np.where(rows % n == 0, 0, rows * 7 % 23)
    columns, entries = s.numbers((32 * n,), 0, n - 1).astype(np.int32), s.numbers((32 * n,))
    matrix = s.library.sparse(starts, columns, entries)
    return s.library.direct(lambda x, matrix: s.library.times(matrix, x), s.input(n), matrix)


def kmeans(s: Setting) -> Call:
    """The distances come from a product."""
    lib, k = s.library, s.size(64, 4)

    def step(centres: Array, points: Array) -> Array:
        nearest = ((centres * centres).sum(1) - 2 * (points @ centres.T)).argmin(1)
        counts = lib.add_rows(lib.xp.ones_like(points[:, :1]), nearest, k)
        return lib.add_rows(points, nearest, k) / counts.clip(min=1)

    points = s.input(s.size(1 << 20, 200), s.size(32, 8))
    return loop(s, s.size(10, 2), step, points[:k], points)


def cholesky(s: Setting) -> Call:
    lib, n = s.library, s.size(4096, 20)
    noise = s.numbers((n, n)).astype(np.float64)
    call = lib.direct(lib.cholesky, lib.put(noise + noise.T + 2 * n * np.eye(n)))

    def as_weft_leaves_it() -> np.ndarray:
        lower = lib.get(call())
        return lower + np.triu((lower * lower.diagonal()).T, 1)

    return call if s.is_full else as_weft_leaves_it


# In the order of weft's, which is that of their value.
PROGRAMS: dict[str, Callable[[Setting], Call]] = {
    "gpt2_token": lambda s: language_model(s, "token"),
    "gpt2_generate": lambda s: language_model(s, "generate"),
    "gpt2_prompt": lambda s: language_model(s, "prompt"),
    "matmul_half": matmul_half,
    "mlp_half": lambda s: perceptron(s, "float16", False),
    "mlp_bfloat16": lambda s: perceptron(s, "bfloat16", False),
    "mlp_half_gradient": lambda s: perceptron(s, "float16", True),
    "mlp_bfloat16_gradient": lambda s: perceptron(s, "bfloat16", True),
    "linear_half_batch_32": linear_batch_32,
    "attention_half_d64": attention,
    "conv_float": lambda s: convolution(s, "float32"),
    "conv_half": lambda s: convolution(s, "float16"),
    "gelu_bfloat16": lambda s: one_part(s, s.library.gelu, s.input(s.size(1 << 26, 999), kind="bfloat16")),
    "softmax_vocabulary": lambda s: one_part(s, s.library.softmax, s.input(s.size(1024, 3), s.size(50257, 77))),
    "launch_loop": launch_loop,
    "run_loop": run_loop,
    "acond_rescale": acond_rescale,
    "cg_csr_1m_100": conjugate_gradients,
    "top_100_of_64m": lambda s: s.library.prepared(
        lambda x: s.library.top(x, s.size(100, 5)), s.input(s.size(1 << 26, 3000))
    ),
    "histogram_16384": lambda s: s.library.direct(
        lambda x: s.library.histogram(x, 16384, 2), s.input(s.size(1 << 26, 3000), low=0, high=2)
    ),
    "harris": harris,
    "fdtd_4096": lambda s: fdtd(s, 4096, 20),
    "fdtd_512": lambda s: fdtd(s, 512, 9),
    "vmap_lorenz": lorenz,
    "iterate_of_map": iterate_of_map,
    "spmv_32_a_row": spmv,
    "kmeans_32d_64_10": kmeans,
    "cholesky_4096": cholesky,
    "lu_pivoted_4096": lambda s: s.library.direct(s.library.lu, s.input(*[s.size(4096, 20)] * 2, kind="float64")),
}
