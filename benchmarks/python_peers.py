"""Times PyTorch, JAX, CuPy and torch.compile, where installed, on the rows of a weft_bench report, and adds them to it.

Usage: python_peers.py REPORT.json

Each library runs in a process of its own, since one that preallocates the GPU's memory would starve the others. Each
row is saved as soon as it is measured. WEFT_PYTHON_PEERS may list the libraries, separated by commas; NumPy can be one.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BINS, STEPS, RATE, VOLATILITY, SOFTENING = 256, 64, 0.02, 0.3, 0.01

# Results are checked against NumPy's in double precision on at most this many rows and columns, and timed at full size.
CHECKED_ROWS, CHECKED_COLUMNS = 64, 4096

Array = Any  # of whichever library is being timed
Row = dict[str, Any]


class Arrays:
    """The workloads in NumPy's terms. Each library overrides what its own users would write differently."""

    name, module = "NumPy", "numpy"
    xp: Any = np

    def __init__(self, device: str) -> None:
        self.device: Any = device

    def put(self, array: np.ndarray) -> Array:
        return self.xp.asarray(array)

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def wait(self, results: Any) -> None:
        pass

    def prepare(self, workload: str) -> Callable[..., Any]:
        return getattr(self, workload)

    def to_host(self, workload: str, results: Any) -> np.ndarray:
        """All results, one after another."""
        return np.concatenate([self.get(r).ravel() for r in (results if isinstance(results, tuple) else (results,))])

    def erf(self, x: Array) -> Array:
        return np.vectorize(math.erf, otypes=[x.dtype])(x)

    def saxpy(self, x: Array, y: Array) -> Array:
        return 2.5 * x + y

    def normal_cdf(self, d: Array) -> Array:
        return 0.5 + 0.5 * self.erf(d * 0.5**0.5)

    def black_scholes(self, spot: Array, strike: Array, years: Array) -> tuple[Array, Array]:
        spread = VOLATILITY * self.xp.sqrt(years)
        d1 = (self.xp.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
        discounted = strike * self.xp.exp(-RATE * years)
        call = spot * self.normal_cdf(d1) - discounted * self.normal_cdf(d1 - spread)
        return call, call - spot + discounted

    def dot(self, x: Array, y: Array) -> Array:
        return self.xp.dot(x, y)

    def stats(self, x: Array) -> tuple[Array, ...]:
        return x.min(), x.max(), x.sum(), (x * x).sum()

    def row_sums(self, m: Array) -> Array:
        return m.sum(1)

    def column_sums(self, m: Array) -> Array:
        return m.sum(0)

    def softmax(self, m: Array) -> Array:
        powers = self.xp.exp(m - m.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def scan(self, x: Array) -> Array:
        return x.cumsum()  # given an axis, CuPy does not use CUB

    def map_scan_map(self, x: Array) -> Array:
        return self.xp.sqrt(self.scan(x * x))

    def filter(self, x: Array) -> Any:
        return x[x < 0.5]

    def histogram(self, keys: Array) -> Array:
        return self.xp.bincount(keys, minlength=BINS)

    def segments(self, x: Array, starts: Array) -> Array:
        return self.xp.add.reduceat(x, starts[:-1])

    def transpose(self, m: Array) -> Array:
        return self.xp.ascontiguousarray(m.T)

    def clamped(self, m: Array) -> Array:
        return self.xp.pad(m, 1, mode="edge")

    def heat(self, m: Array) -> Array:
        p = self.clamped(m)
        return 0.2 * (m + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])

    def heat_64_steps(self, m: Array) -> Array:
        step = self.prepare("heat")
        for _ in range(STEPS):
            m = step(m)
        return m

    def nbody(self, x: Array, y: Array, z: Array, mass: Array) -> tuple[Array, ...]:
        dx, dy, dz = (v[None, :] - v[:, None] for v in (x, y, z))
        pull = mass * (1 / self.xp.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING)) ** 3
        return (dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)

    def sort(self, x: Array) -> Array:
        return self.xp.sort(x)


class Torch(Arrays):
    name, module = "PyTorch", "torch"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.xp = importlib.import_module("torch")

    def put(self, array: np.ndarray) -> Array:
        return self.xp.from_numpy(array).to(self.device)

    def get(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def wait(self, results: Any) -> None:
        if self.device != "cpu":
            self.xp.cuda.synchronize(self.device)

    def erf(self, x: Array) -> Array:
        return x.erf()

    def saxpy(self, x: Array, y: Array) -> Array:
        return y.add(x, alpha=2.5)

    def softmax(self, m: Array) -> Array:
        return m.softmax(1)

    def scan(self, x: Array) -> Array:
        return x.cumsum(0)

    def segments(self, x: Array, starts: Array) -> Array:
        return self.xp.segment_reduce(x, "sum", offsets=starts, unsafe=True)

    def transpose(self, m: Array) -> Array:
        return m.T.contiguous()

    def clamped(self, m: Array) -> Array:
        return self.xp.nn.functional.pad(m[None], (1, 1, 1, 1), mode="replicate")[0]

    def sort(self, x: Array) -> Array:
        return x.sort(stable=True).values


class CompiledTorch(Torch):
    name = "torch.compile"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.compiled: dict[str, Callable[..., Any]] = {}
        # Each shape of a workload is compiled anew, and past this limit the eager code would be timed in silence.
        self.xp._dynamo.config.cache_size_limit = 256

    def prepare(self, workload: str) -> Callable[..., Any]:
        body = getattr(self, workload)
        if workload not in self.compiled:
            self.compiled[workload] = body if workload == "heat_64_steps" else self.xp.compile(body, dynamic=False)
        return self.compiled[workload]


class Jax(Arrays):
    name, module = "JAX", "jax"

    def __init__(self, device: str) -> None:
        self.jax = importlib.import_module("jax")
        self.xp = self.jax.numpy
        kind, _, ordinal = device.partition(":")
        super().__init__(self.jax.devices(kind)[int(ordinal or 0)])

    def put(self, array: np.ndarray) -> Array:
        return self.jax.device_put(array, self.device)

    def wait(self, results: Any) -> None:
        self.jax.block_until_ready(results)

    def prepare(self, workload: str) -> Callable[..., Any]:
        return self.jax.jit(getattr(self, workload))

    def to_host(self, workload: str, results: Any) -> np.ndarray:
        return self.get(results[0])[: int(results[1])] if workload == "filter" else super().to_host(workload, results)

    def erf(self, x: Array) -> Array:
        return self.jax.lax.erf(x)

    def filter(self, x: Array) -> tuple[Array, Array]:
        """The survivors, padded, and their number. A boolean mask cannot be compiled, and would run on the host."""
        keep = x < 0.5
        return x[self.xp.nonzero(keep, size=len(x))], keep.sum()

    def histogram(self, keys: Array) -> Array:
        return self.xp.bincount(keys, length=BINS)

    def segments(self, x: Array, starts: Array) -> Array:
        count = len(starts) - 1
        owners = self.xp.repeat(self.xp.arange(count), self.xp.diff(starts), total_repeat_length=len(x))
        return self.jax.ops.segment_sum(x, owners, count, indices_are_sorted=True)

    def transpose(self, m: Array) -> Array:
        return m.T

    def heat_64_steps(self, m: Array) -> Array:
        return self.jax.lax.fori_loop(0, STEPS, lambda _, plate: self.heat(plate), m)


class Cupy(Arrays):
    name, module = "CuPy", "cupy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.xp = importlib.import_module("cupy")
        self.special = importlib.import_module("cupyx.scipy.special")
        self.xp.cuda.Device(int(device.partition(":")[2])).use()

    def get(self, array: Array) -> np.ndarray:
        return array.get()

    def wait(self, results: Any) -> None:
        self.xp.cuda.Device().synchronize()

    def erf(self, x: Array) -> Array:
        return self.special.erf(x)

    def prepare(self, workload: str) -> Callable[..., Any]:
        body = getattr(self, workload)
        return self.xp.fuse(lambda x, y: body(x, y)) if workload == "saxpy" else body


# The one that spends longest compiling comes last, so that a time limit costs the fewest rows.
PEERS: list[type[Arrays]] = [Torch, Jax, Cupy, CompiledTorch]
LIBRARIES = {kind.name: kind for kind in PEERS} | {Arrays.name: Arrays}


@functools.lru_cache(maxsize=8)
def uniform(size: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random(size, dtype=np.float32)


def problem(name: str, rows: int, columns: int) -> tuple[str, list[np.ndarray]]:
    """The method that a row of the report stands for, and data like weft_bench's."""
    size = rows * columns
    x = uniform(size, 0)
    if name.startswith("histogram"):
        return "histogram", [(x * (BINS if name == "histogram" else 0)).astype(np.int32)]
    if name.startswith("segments"):
        length = {"4": 4, "64": 64, "4096": 4096, "2^24": 2**24}.get(name.partition("_")[2])
        ends = np.arange(length, size, length) if length else (1 / (1 - x[: size // 4])).astype(int).cumsum()
        return "segments", [x, np.concatenate([[0], ends[ends < size], [size]]).astype(np.int32)]
    if name in ("row_sums", "column_sums", "softmax", "transpose", "heat", "heat_64_steps"):
        return name, [x.reshape(rows, columns)]
    if name == "black_scholes":
        return name, [1 + uniform(size, seed) for seed in range(3)]
    return name, [uniform(size, seed) for seed in range({"saxpy": 2, "dot": 2, "nbody": 4}.get(name, 1))]


def is_right(library: Arrays, row: Row) -> bool:
    columns = min(row["columns"], CHECKED_COLUMNS // 8 if row["workload"] == "nbody" else CHECKED_COLUMNS)
    workload, inputs = problem(row["workload"], min(row["rows"], CHECKED_ROWS), columns)
    host = Arrays("cpu")
    precise = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
    expected = host.to_host(workload, host.prepare(workload)(*precise))
    got = library.to_host(workload, library.prepare(workload)(*map(library.put, inputs)))
    return got.shape == expected.shape and bool(np.allclose(got, expected, 1e-3, 1e-5 * np.abs(expected).max()))


def measure(library: Arrays, row: Row) -> Row:
    workload, inputs = problem(row["workload"], row["rows"], row["columns"])
    function, arguments = library.prepare(workload), [library.put(x) for x in inputs]

    def sample(batch: int) -> float:
        start = time.perf_counter()
        for _ in range(batch):
            results = function(*arguments)
        library.wait(results)
        return (time.perf_counter() - start) / batch

    sample(1)  # compiles it
    once = sample(1)
    batch = max(1, min(2000, int(0.02 / once)))
    low, median, high = statistics.quantiles(sample(batch) for _ in range(3 if once > 0.2 else 11))
    return row | {"by": library.name, "seconds": median, "low": low, "high": high, "right": is_right(library, row)}


def time_library(name: str, path: Path) -> None:
    """Replaces the library's rows in the report. A row that it cannot do is named, and left out of its mean."""
    report = json.loads(path.read_text())
    report["rows"] = [row for row in report["rows"] if row["by"] != name]
    library = LIBRARIES[name](report["device"])
    ours = [row for row in report["rows"] if row["by"] == "weft" and row["workload"] != "copy"]
    speedups = []
    for row in ours:
        title = f"{row['workload']:<19} 2^{row['log2']} weft {row['seconds'] * 1e3:.4g} | {name}"
        try:
            timed = measure(library, row)
        except Exception as error:  # noqa: BLE001 - each library has its own for a full device, or a missing operation
            print(f"{title} failed: {type(error).__name__}: {str(error)[:200]}", flush=True)
            continue
        report["rows"].append(timed)
        draft = path.with_name(path.name + ".draft")
        draft.write_text(json.dumps(report, indent=1))
        draft.replace(path)
        speedups.append(timed["seconds"] / row["seconds"])
        spread = f"({timed['low'] * 1e3:.4g}-{timed['high'] * 1e3:.4g})"
        print(f"{title} {timed['seconds'] * 1e3:.4g}{'' if timed['right'] else '*'} {spread}", flush=True)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"geometric mean over {len(speedups)} of {len(ours)} rows: {mean:.2f} times as fast as {name}")
    elif ours:
        sys.exit(f"{name} could time no row")


def main(path: Path) -> int:
    on_gpu = json.loads(path.read_text())["device"].startswith("cuda")
    installed = [kind.name for kind in PEERS if importlib.util.find_spec(kind.module) and (on_gpu or kind is not Cupy)]
    names = chosen.split(",") if (chosen := os.environ.get("WEFT_PYTHON_PEERS")) else installed
    if unknown := [name for name in names if name not in LIBRARIES]:
        sys.exit(f"WEFT_PYTHON_PEERS names {', '.join(unknown)}, but the libraries are {', '.join(LIBRARIES)}")
    if not names:
        print("Python peers: skipped, since none of torch, jax and cupy is installed")
        return 77
    statuses = [subprocess.run([sys.executable, __file__, path, name], check=False).returncode for name in names]
    return 1 if any(statuses) else 0


if __name__ == "__main__":
    if len(sys.argv) == 3:  # the process of one library
        time_library(sys.argv[2], Path(sys.argv[1]))
    else:
        sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
