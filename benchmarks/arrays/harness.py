"""Times weft's side of some problems beside their peers on the same cores, and checks that all answers agree.

The contestants take three turns, or one with --once, and each keeps its best median. Only one is awake at a time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Solver = Callable[[], Any]


@dataclass
class Problem:
    inputs: dict[str, np.ndarray]
    peers: dict[str, Solver]  # The first gives the answer that the others are held against.
    program: str = ""  # weft's side, unless that has the row's name
    environment: dict[str, str] = field(default_factory=dict)
    tolerance: float = 1e-4  # of the largest element of the answer
    as_array: Callable[[Any], np.ndarray] = np.asarray  # It is applied to a peer's answer, and is not timed.
    compared: Callable[[np.ndarray], np.ndarray] = np.asarray  # the part of a flat answer on which all must agree


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def show_progress(line: str) -> None:
    """Replaces the terminal's last line, which an empty one erases. Logs and pipes get nothing."""
    if sys.stderr.isatty():
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def median_seconds(solve: Solver) -> float:
    samples = []
    for _ in range(8):
        start = time.perf_counter()
        solve()
        samples.append(time.perf_counter() - start)
    time.sleep(0.3)  # until the peer's threads stop spinning
    return statistics.median(samples[1:])


def compare(name: str, problem: Problem, title: str, folder: str, options: argparse.Namespace) -> tuple[float, bool]:
    """Prints a row. Gives weft's time over the best peer's, and whether every answer is right."""
    np.savez(f"{folder}/inputs.npz", allow_pickle=False, **problem.inputs)
    command = [options.program, problem.program or name, f"{folder}/inputs.npz", f"{folder}/answer.npy"]
    own, times = [], dict.fromkeys(problem.peers, np.inf)
    first_calls = []
    for solve in problem.peers.values():
        start = time.perf_counter()
        solve()
        first_calls.append(time.perf_counter() - start)
    turns = 1 if options.once else 3
    for turn in range(turns):
        for peer, solve in problem.peers.items():
            show_progress(f"{title}: {peer}, turn {turn + 1} of {turns} ...")
            times[peer] = min(times[peer], median_seconds(solve))
        flags = ["--profile"] if options.profile and turn == 0 else []
        show_progress("" if flags else f"{title}: weft, turn {turn + 1} of {turns} ...")
        settings = os.environ | {"WEFT_CACHE_DIR": "/dev/null"} | problem.environment  # The first run is timed.
        done = subprocess.run(command + flags, env=settings, stdout=subprocess.PIPE, check=True)
        own.append([float(word) for word in done.stdout.split()])
    wanted, *others = (problem.as_array(solve()).astype(np.float64).ravel() for solve in problem.peers.values())
    answers = [np.load(f"{folder}/answer.npy"), *others]
    errors = [np.abs(problem.compared(got - wanted)).max() / np.abs(wanted).max() for got in answers]
    is_right = all(error <= problem.tolerance for error in errors)
    best = min(seconds for _, seconds in own)
    ratio = best / min(times.values())
    peers = ", ".join(f"{peer} {1e3 * times[peer]:.3g}" for peer in sorted(times, key=times.__getitem__))
    verdict = f"{errors[0]:.0e}" if is_right else f"WRONG: {errors}"
    show_progress("")
    firsts = f"{min(first for first, _ in own):.2f} | {min(first_calls):.2f}"
    print(f"| `{name}` | {firsts} | {1e3 * best:.3g} | {peers} | {ratio:.2f} | {verdict} |", flush=True)
    return ratio, is_right


def main(rows: dict[str, Callable[[], Problem]]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("program")
    parser.add_argument("names", nargs="*", help=" ".join(rows))
    parser.add_argument("--once", action="store_true")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in rows]:
        parser.error(f"there is no row '{unknown[0]}'; there are: {' '.join(rows)}")
    print("| Program | First run, s | A peer's | weft, ms | Peers, ms | weft / best peer | Largest difference |")
    print("|---|--:|--:|--:|---|--:|--:|")
    names, results = options.names or list(rows), []
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(names, 1):
            title = f"{name}, {number} of {len(names)}"
            show_progress(f"{title}: preparing ...")
            results.append(compare(name, rows[name](), title, folder, options))
    mean = statistics.geometric_mean(ratio for ratio, _ in results)
    print(f"By the geometric mean, weft takes {mean:.2f} times as long. NumPy is {np.__version__}.")
    return 0 if all(is_right for _, is_right in results) else 1
