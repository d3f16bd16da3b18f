"""Gradients beside their objectives, and beside JAX's jitted ones. Usage: gradients.py PROGRAM [OPTION]... [NAME]...

Each name is a row for the gradient, and NAME_objective one for the function alone.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Problem, main, normal
from jax.scipy.special import logsumexp, multigammaln

Arrays = dict[str, np.ndarray]
Case = tuple[Callable[..., Any], Arrays, Arrays]  # the objective, what it is differentiated by, and its data


def log_sum_exp() -> Case:
    return logsumexp, {"a": normal(1 << 24)}, {}


def least_squares() -> Case:
    def objective(x: Any, a: Any, b: Any) -> Any:
        return jnp.sum((a @ x - b) ** 2) / 2

    return objective, {"x": normal(2048)}, {"a": normal(8192, 2048), "b": normal(8192)}


def k_means() -> Case:
    def objective(centres: Any, points: Any) -> Any:
        squares = jnp.sum(points**2, axis=1, keepdims=True) - 2 * points @ centres.T + jnp.sum(centres**2, axis=1)
        return jnp.sum(jnp.min(squares, axis=1))

    return objective, {"centres": normal(100, 64)}, {"points": normal(100_000, 64)}


def gaussian_mixture() -> Case:
    k, d, n = 25, 32, 10_000
    columns, rows = np.triu_indices(d, 1)

    def objective(weights: Any, means: Any, factors: Any, points: Any) -> Any:
        q = jnp.zeros((k, d, d)).at[:, rows, columns].set(factors[:, d:]) + jnp.exp(factors[:, :d, None]) * jnp.eye(d)
        whitened = jnp.einsum("kij,nj->nki", q, points) - jnp.einsum("kij,kj->ki", q, means)
        scores = weights + jnp.sum(factors[:, :d], axis=1) - jnp.sum(whitened**2, axis=2) / 2
        likelihood = jnp.sum(logsumexp(scores, axis=1)) - n * (d / 2 * math.log(2 * math.pi) + logsumexp(weights))
        normaliser = k * ((d + 1) * d * math.log(1 / math.sqrt(2)) - multigammaln((d + 1) / 2, d))
        return likelihood - (normaliser - jnp.sum(q**2) / 2)

    variables = {"weights": normal(k), "means": normal(k, d), "factors": normal(k, d * (d + 1) // 2) / 8}
    return objective, variables, {"points": normal(n, d)}


def network() -> Case:
    def objective(first: Any, first_bias: Any, second: Any, second_bias: Any, x: Any, labels: Any) -> Any:
        logits = jnp.tanh(x @ first + first_bias) @ second + second_bias
        return jnp.mean(logsumexp(logits, axis=1) - jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0])

    layers = {"first": normal(784, 256) / 28, "first_bias": normal(256), "second": normal(256, 10) / 16}
    labels = np.random.default_rng(1).integers(0, 10, 4096, np.int32)
    return objective, layers | {"second_bias": normal(10)}, {"x": normal(4096, 784), "labels": labels}


def convolutional() -> Case:
    def objective(filters: Any, filter_bias: Any, dense: Any, dense_bias: Any, images: Any, labels: Any) -> Any:
        layouts = ("NHWC", "HWIO", "NHWC")
        sums = jax.lax.conv_general_dilated(images, filters, (1, 1), "VALID", dimension_numbers=layouts)
        pooled = jnp.maximum(sums + filter_bias, 0).reshape(len(images), 14, 2, 14, 2, -1).max(axis=(2, 4))
        logits = pooled.reshape(len(images), -1) @ dense + dense_bias
        return jnp.mean(logsumexp(logits, axis=1) - jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0])

    layers = {"filters": normal(3, 3, 3, 16) / 5, "filter_bias": normal(16), "dense": normal(14 * 14 * 16, 10) / 56}
    labels = np.random.default_rng(1).integers(0, 10, 128, np.int32)
    return objective, layers | {"dense_bias": normal(10)}, {"images": normal(128, 30, 30, 3), "labels": labels}


def wave() -> Case:
    def objective(speed: Any, pulse: Any, observed: Any) -> Any:
        def step(state: Any, _: None) -> Any:
            now, before = state
            p = jnp.pad(now, 1)
            after = 2 * now - before + speed**2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * now)
            return (after, now), after[0]

        return jnp.sum((jax.lax.scan(step, (pulse, pulse), length=len(observed))[1] - observed) ** 2) / 2

    return objective, {"speed": 0.5 + normal(512, 512) / 50}, {"pulse": normal(512, 512), "observed": normal(400, 512)}


def problem(case: Callable[[], Case], is_gradient: bool) -> Problem:
    objective, variables, data = case()
    function = jax.jit(jax.grad(objective, tuple(range(len(variables)))) if is_gradient else objective)
    arguments = [jnp.asarray(array) for array in (variables | data).values()]

    def solve() -> Any:
        return jax.block_until_ready(function(*arguments))

    def flatten(result: Any) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in jax.tree.leaves(result)])

    # At the maximum, that gradient has 1 minus the sum of the softmax added, whose rounding is large beside it.
    tolerance = 5e-2 if case is log_sum_exp else 2e-3
    return Problem(variables | data, {"JAX": solve}, tolerance=tolerance, as_array=flatten)


ROWS: dict[str, Callable[[], Problem]] = {}
for each in [log_sum_exp, least_squares, k_means, gaussian_mixture, network, convolutional, wave]:
    ROWS[f"{each.__name__}_objective"] = partial(problem, each, False)
    ROWS[each.__name__] = partial(problem, each, True)

if __name__ == "__main__":
    sys.exit(main(ROWS))
