"""The programs of time_steps.hpp beside JAX's jitted ones. Usage: steps.py PROGRAM [OPTION]... [NAME]..."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Problem, main

Step = Callable[..., tuple[Any, ...]]  # from the fields to the next ones, of which the first is the answer


def near(u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def around(u: Any) -> Any:
    return jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)


def heat(u: Any) -> tuple[Any, ...]:
    u = u.at[1:-1, 1:-1].set(0.25 * near(u))
    u = u.at[:, -1].set(u[:, -2])
    return (u.at[0].set(u[1]).at[-1].set(1),)


def maxwell(hz: Any, ex: Any, ey: Any) -> tuple[Any, ...]:
    ey = ey.at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1]))
    ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
    curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
    return hz.at[:-1, :-1].set(hz[:-1, :-1] - 0.7 * curl), ex, ey


def reaction(u: Any, v: Any) -> tuple[Any, ...]:
    eaten = 0.01 * u * v * v
    return 0.2 * (u + around(u)) - eaten + 0.002 * (1 - u), 0.6 * v + 0.1 * around(v) + eaten - 0.003 * (v - 0.2)


def leapfrog(u: Any, earlier: Any) -> tuple[Any, ...]:
    return earlier.at[1:-1, 1:-1].set(u[1:-1, 1:-1] + 0.25 * near(u) - earlier[1:-1, 1:-1]), u


def shallow_water(h: Any, u: Any, v: Any) -> tuple[Any, ...]:
    def dx(f: Any) -> Any:
        return jnp.roll(f, -1, 1) - jnp.roll(f, 1, 1)

    def dy(f: Any) -> Any:
        return jnp.roll(f, -1, 0) - jnp.roll(f, 1, 0)

    return (
        0.25 * around(h) - 0.05 * (dx(h * u) + dy(h * v)),
        0.25 * around(u) - 0.05 * (u * dx(u) + v * dy(u) + dx(h)),
        0.25 * around(v) - 0.05 * (u * dx(v) + v * dy(v) + dy(h)),
    )


def problem(step: Step, side: int) -> Problem:
    steps = min(max((1 << 25) // side**2, 10), 5000)
    start = np.random.default_rng(side).uniform(0.5, 1, (side, side)).astype(np.float32)
    solve = jax.jit(lambda u: jax.lax.fori_loop(0, steps, lambda _, f: step(*f), (u,) * step.__code__.co_argcount)[0])
    grid = jnp.asarray(start)
    return Problem({"start": start}, {"JAX": lambda: jax.block_until_ready(solve(grid))}, step.__name__, tolerance=1e-2)


STEPS: list[Step] = [heat, maxwell, reaction, leapfrog, shallow_water]
ROWS: dict[str, Callable[[], Problem]] = {
    f"{step.__name__}_{side}": partial(problem, step, side) for step in STEPS for side in [32, 256, 1024, 4096]
}

if __name__ == "__main__":
    sys.exit(main(ROWS))
