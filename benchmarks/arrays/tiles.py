"""The programs of tiles.cpp beside Halide, PyTorch and JAX. Usage: tiles.py PROGRAM [OPTION]... [NAME]...

Each of Halide's pipelines has two hand schedules: strips of rows in which each stage slides down a window, and tiles.
As is usual there, only the input has a boundary, so the answers are compared away from the edges.
"""

import sys
from collections.abc import Callable
from typing import Any

import halide as hl
import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import Problem, Solver, main, normal

HEIGHT, WIDTH, LANES = 4096, 3072, 16
X, Y, C = hl.Var(), hl.Var(), hl.Var()
At = Callable[[int, int], Any]  # a function's value so many rows down and columns across from the cell


class Stages:
    """The functions of one pipeline that are stored."""

    def __init__(self) -> None:
        self.stored: list[Any] = []

    def keep(self, value: Any) -> Any:
        function = hl.Func()
        function[X, Y] = value
        self.stored.append(function)
        return function


def by_halide(
    define: Callable[[Stages, Any], Any],
    shape: tuple[int, ...] = (HEIGHT, WIDTH),
    edge: Any = hl.BoundaryConditions.repeat_edge,
    rows: int = 1,
) -> Problem:
    """`define` gives the result's value from the input. A window slides by `rows` at a time."""
    image = normal(*shape)

    def solver(slides: bool) -> Solver:
        stages, out, strip, band, inner = Stages(), hl.Func(), hl.Var(), hl.Var(), hl.Var()
        channels = [C] * (len(shape) - 2)
        out[X, Y, *channels] = define(stages, edge(hl.Buffer(image)))
        out.reorder(X, *channels, Y)
        if slides:
            out.split(Y, strip, band, 256).split(band, band, inner, rows)
        else:
            out.split(Y, strip, inner, 32 * rows).split(X, band, X, 512).reorder(X, *channels, inner, band, strip)
        out.parallel(strip).vectorize(X, LANES)
        for stage in stages.stored:
            stage.store_at(out, strip if slides else band).compute_at(out, band).vectorize(X, LANES)
        pipeline, answer = hl.Pipeline(out), np.empty_like(image)
        buffer = hl.Buffer(answer)

        def solve() -> np.ndarray:
            pipeline.realize(buffer)
            return answer

        return solve

    peers = {"Halide, sliding": solver(True), "Halide, tiles": solver(False)}
    return Problem({"image": image}, peers, compared=lambda flat: flat.reshape(shape)[..., 64:-64, 64:-64])


def near(function: Any) -> At:
    return lambda down, across: function[X + across, Y + down]


def slopes(v: At) -> tuple[Any, Any]:
    return (
        v(-1, 1) - v(-1, -1) + 2 * (v(0, 1) - v(0, -1)) + v(1, 1) - v(1, -1),
        v(1, -1) - v(-1, -1) + 2 * (v(1, 0) - v(-1, 0)) + v(1, 1) - v(-1, 1),
    )


def binomial(s: Callable[[int], Any]) -> Any:
    return hl.f32(0.0625) * (s(-2) + s(2) + 4 * (s(-1) + s(1)) + 6 * s(0))


def smoothed(stages: Stages, function: Any) -> Any:
    down = stages.keep(binomial(lambda k: function[X, Y + k]))
    return binomial(lambda k: down[X + k, Y])


def corners() -> Problem:
    def define(stages: Stages, image: Any) -> Any:
        x, y = (near(stages.keep(slope)) for slope in slopes(near(image)))
        box = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
        xx, yy, xy = (sum(a(*at) * b(*at) for at in box) for a, b in [(x, x), (y, y), (x, y)])
        return xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy)

    return by_halide(define)


def pyramid() -> Problem:
    def doubled(stages: Stages, coarse: Any) -> Any:
        wide = stages.keep(hl.f32(0.5) * (coarse[X // 2, Y] + coarse[(X + 1) // 2, Y]))
        return hl.f32(0.5) * (wide[X, Y // 2] + wide[X, (Y + 1) // 2])

    def define(stages: Stages, fine: Any, levels: int = 3) -> Any:
        down = stages.keep(binomial(lambda k: fine[X, 2 * Y + k]))
        coarse = stages.keep(binomial(lambda k: down[2 * X + k, Y]))
        better = coarse if levels == 1 else stages.keep(define(stages, coarse, levels - 1))
        return doubled(stages, better) + hl.f32(1.5) * (fine[X, Y] - doubled(stages, coarse))

    return by_halide(define, rows=8)


def diffusion() -> Problem:
    def define(stages: Stages, image: Any, steps: int = 4) -> Any:
        s = near(image if steps == 1 else stages.keep(define(stages, image, steps - 1)))
        across, down = s(0, 1) - s(0, -1), s(1, 0) - s(-1, 0)
        e = near(stages.keep(1 / (1 + across * across + down * down)))
        flows = sum(e(i, j) * (s(i, j) - s(0, 0)) for i, j in [(-1, 0), (1, 0), (0, -1), (0, 1)])
        return s(0, 0) + hl.f32(0.2) * flows

    return by_halide(define)


def unsharp() -> Problem:
    def define(stages: Stages, image: Any) -> Any:
        grey = stages.keep(hl.f32(0.3) * image[X, Y, 0] + hl.f32(0.6) * image[X, Y, 1] + hl.f32(0.1) * image[X, Y, 2])
        return image[X, Y, C] * stages.keep(2 * grey[X, Y] - smoothed(stages, grey))[X, Y]

    return by_halide(define, (3, HEIGHT, WIDTH))


def edges() -> Problem:
    def define(stages: Stages, image: Any) -> Any:
        x, y = slopes(near(stages.keep(smoothed(stages, image))))
        s = near(stages.keep(hl.sqrt(x * x + y * y)))
        return hl.max(s(0, 0) - hl.min(hl.max(s(-1, 0), s(1, 0)), hl.max(s(0, -1), s(0, 1))), 0)

    return by_halide(define)


def phases() -> Problem:
    def laplacian(f: Any) -> Any:
        return f[X, Y - 1] + f[X, Y + 1] + f[X - 1, Y] + f[X + 1, Y] - 4 * f[X, Y]

    def define(stages: Stages, start: Any) -> Any:
        def rate(c: Any) -> Any:
            return laplacian(stages.keep(c[X, Y] * c[X, Y] * c[X, Y] - c[X, Y] - laplacian(c)))

        return start[X, Y] + hl.f32(0.002) * rate(stages.keep(start[X, Y] + hl.f32(0.001) * rate(start)))

    return by_halide(define, edge=hl.BoundaryConditions.repeat_image)


def by_jax(function: Callable[..., Any], **inputs: np.ndarray) -> Problem:
    jitted, arrays = jax.jit(function), [jnp.asarray(array) for array in inputs.values()]
    return Problem(inputs, {"JAX": lambda: jax.block_until_ready(jitted(*arrays))})


def column_softmax() -> Problem:
    return by_jax(lambda m: jax.nn.softmax(m, axis=0), m=normal(1024, 16384))


def channel_norm() -> Problem:
    return by_jax(lambda x: jax.nn.standardize(x, axis=1, epsilon=1e-5), x=normal(16, 64, 128, 128))


def by_fused_attention(solve: Callable[[Any, Any, Any], Any], heads: int, tokens: int, width: int) -> Problem:
    arrays = dict(zip("qkv", normal(3, heads, tokens, width), strict=True))
    tensors = [torch.from_numpy(array)[None] for array in arrays.values()]
    return Problem(arrays, {"PyTorch": lambda: solve(*tensors)})


FUSED = torch.nn.functional.scaled_dot_product_attention


def attention() -> Problem:
    return by_fused_attention(FUSED, 4, 4096, 64)


def attention_gradient(is_causal: bool = False) -> Problem:
    def solve(*tensors: Any) -> Any:
        q, k, v = (tensor.detach().requires_grad_() for tensor in tensors)
        return sum(torch.autograd.grad(FUSED(q, k, v, is_causal=is_causal).square().sum(), (q, k, v)))

    return by_fused_attention(solve, 2, 4096, 64)


def causal_attention() -> Problem:
    return by_fused_attention(lambda q, k, v: FUSED(q, k, v, is_causal=True), 4, 4096, 64)


def causal_gradient() -> Problem:
    return attention_gradient(is_causal=True)


def packed_attention() -> Problem:
    text = np.searchsorted([700, 950, 2100], np.arange(3000), side="right").astype(np.int32)
    mask = torch.from_numpy(text[:, None] == text).tril()
    problem = by_fused_attention(lambda q, k, v: FUSED(q, k, v, mask, scale=0.125), 4, len(text), 48)
    problem.inputs["text"] = text
    return problem


def biased_attention() -> Problem:
    heads, tokens = 6, 2000
    apart = (torch.arange(tokens)[:, None] - torch.arange(tokens)).abs()
    bias = (-0.01 * torch.arange(heads)[:, None, None] * apart)[None]
    return by_fused_attention(lambda q, k, v: FUSED(q, k, v, bias, scale=0.125), heads, tokens, 80)


def nearest_centres() -> Problem:
    def nearest(points: Any, centres: Any) -> Any:
        return jnp.min(jnp.sum((points[:, None] - centres) ** 2, axis=2), axis=1)

    return by_jax(nearest, points=normal(100_000, 32), centres=normal(128, 32))


def k_means() -> Problem:
    def step(points: Any, centres: Any) -> Any:
        nearest = jnp.argmin(jnp.sum((points[:, None] - centres) ** 2, axis=2), axis=1)
        counts = jnp.maximum(jnp.bincount(nearest, length=len(centres)), 1)
        return jax.ops.segment_sum(points, nearest, len(centres)) / counts[:, None]

    # Whole numbers have exact distances, so both sides pick the same centres.
    return by_jax(step, points=np.rint(8 * normal(200_000, 32)), centres=np.rint(8 * normal(64, 32)))


def min_plus() -> Problem:
    return by_jax(lambda a, b: jnp.min(a[:, :, None] + b, axis=1), a=normal(600, 500), b=normal(500, 700))


def laplace_kernel() -> Problem:
    def predict(x: Any, y: Any, weights: Any) -> Any:
        return jnp.exp(-0.05 * jnp.sum(jnp.abs(x[:, None] - y), axis=2)) @ weights

    return by_jax(predict, x=normal(5000, 20), y=normal(3000, 20), weights=normal(3000))


TUNED: list[Callable[[], Problem]] = [corners, pyramid, diffusion, column_softmax, attention, attention_gradient]
TUNED += [causal_attention, causal_gradient, nearest_centres, k_means]
SET_ASIDE = [unsharp, edges, phases, channel_norm, biased_attention, packed_attention, min_plus, laplace_kernel]

if __name__ == "__main__":
    sys.exit(main({row.__name__: row for row in TUNED + SET_ASIDE}))
