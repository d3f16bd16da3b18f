"""The layers of layers.cpp, and their gradients, beside JAX's own. Usage: layers.py PROGRAM [OPTION]... [NAME]..."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Problem, main, normal
from jax import lax


def dense(x: Any, filters: Any) -> Any:
    return jax.nn.relu(lax.conv(x, filters, (1, 1), "SAME"))


def depthwise(x: Any, filters: Any) -> Any:
    return lax.conv_general_dilated(x, filters[:, None], (1, 1), "SAME", feature_group_count=len(filters))


def pooled(x: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def strided(x: Any, filters: Any) -> Any:
    return jnp.tanh(lax.conv_general_dilated(x, filters, (2, 2), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")))


def overlapping(x: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")


def dilated(x: Any, filters: Any) -> Any:
    return lax.conv_general_dilated(x, filters, (1,), [(4 * (filters.shape[2] - 1), 0)], rhs_dilation=(4,))


def problem(layer: Callable[..., Any], shapes: list[tuple[int, ...]], is_gradient: bool) -> Problem:
    # The images have no equal elements, since weft and JAX pass on the derivative of a tie in different ways.
    size = int(np.prod(shapes[0]))
    x = (np.random.default_rng(0).permutation(size) / size * 4 - 2).astype(np.float32).reshape(shapes[0])
    inputs = {"x": x, "filters": 0.05 * normal(*shapes[1])} if shapes[1:] else {"x": x}
    arrays = [jnp.asarray(array) for array in inputs.values()]
    jitted = jax.jit(jax.grad(lambda at: jnp.sum(layer(*at) ** 2)) if is_gradient else lambda at: [layer(*at)])
    return Problem(
        inputs,
        {"JAX": lambda: jax.block_until_ready(jitted(arrays))},
        as_array=lambda parts: np.concatenate([np.ravel(part) for part in parts]),
    )


Layers = list[tuple[Callable[..., Any], list[tuple[int, ...]]]]
TUNED: Layers = [
    (dense, [(16, 64, 56, 56), (64, 64, 3, 3)]),
    (depthwise, [(8, 96, 56, 56), (96, 3, 3)]),
    (pooled, [(32, 64, 56, 56)]),
]
SET_ASIDE: Layers = [
    (strided, [(16, 75, 75, 24), (5, 5, 24, 40)]),
    (overlapping, [(16, 55, 55, 96)]),
    (dilated, [(8, 48, 8000), (48, 48, 5)]),
]

if __name__ == "__main__":
    sys.exit(
        main(
            {
                layer.__name__ + suffix: partial(problem, layer, shapes, suffix != "")
                for layer, shapes in TUNED + SET_ASIDE
                for suffix in ("", "_gradient")
            }
        )
    )
