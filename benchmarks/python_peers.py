"""Times PyTorch, torch.compile, JAX and CuPy, where installed, on the rows of a weft_bench report, and adds them to it.

Usage: python_peers.py REPORT.json
"""

import functools
import importlib.util
import json
import math
import statistics
import sys
import time

import numpy as np

BINS, STEPS, RATE, VOLATILITY, SOFTENING = 256, 64, 0.02, 0.3, 0.01


class Arrays:
    """The workloads in NumPy's terms. Each library overrides what its own users would write differently."""

    name, xp = "NumPy", np

    def put(self, array):
        return self.xp.asarray(array)

    def get(self, array):
        return np.asarray(array)

    def wait(self, results):
        pass

    def prepare(self, workload):
        return getattr(self, workload)

    def erf(self, x):
        return np.frompyfunc(math.erf, 1, 1)(x).astype(x.dtype)

    def saxpy(self, x, y):
        return 2.5 * x + y

    def black_scholes(self, spot, strike, years):
        spread = VOLATILITY * self.xp.sqrt(years)
        d1 = (self.xp.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
        discounted = strike * self.xp.exp(-RATE * years)
        normal = lambda d: 0.5 + 0.5 * self.erf(d * 0.5**0.5)
        call = spot * normal(d1) - discounted * normal(d1 - spread)
        return call, call - spot + discounted

    def dot(self, x, y):
        return self.xp.dot(x, y)

    def stats(self, x):
        return x.min(), x.max(), x.sum(), (x * x).sum()

    def row_sums(self, m):
        return m.sum(1)

    def column_sums(self, m):
        return m.sum(0)

    def softmax(self, m):
        powers = self.xp.exp(m - m.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def scan(self, x):
        return x.cumsum(0)

    def map_scan_map(self, x):
        return self.xp.sqrt((x * x).cumsum(0))

    def filter(self, x):
        return x[x < 0.5]

    def histogram(self, keys):
        return self.xp.bincount(keys, minlength=BINS)

    def segments(self, x, starts):
        return self.xp.add.reduceat(x, starts[:-1])

    def transpose(self, m):
        return self.xp.ascontiguousarray(m.T)

    def clamped(self, m):
        return self.xp.pad(m, 1, mode="edge")

    def heat(self, m):
        p = self.clamped(m)
        return 0.2 * (m + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])

    def heat_64_steps(self, m):
        step = self.prepare("heat")
        for _ in range(STEPS):
            m = step(m)
        return m

    def nbody(self, x, y, z, mass):
        dx, dy, dz = (v[None, :] - v[:, None] for v in (x, y, z))
        pull = mass * (1 / self.xp.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING)) ** 3
        return (dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)

    def sort(self, x):
        return self.xp.sort(x)


class Torch(Arrays):
    name, module = "PyTorch", "torch"

    def __init__(self, device):
        import torch

        self.xp, self.device = torch, device

    def put(self, array):
        return self.xp.from_numpy(array).to(self.device)

    def get(self, array):
        return array.cpu().numpy()

    def wait(self, results):
        if self.device != "cpu":
            self.xp.cuda.synchronize(self.device)

    def erf(self, x):
        return x.erf()

    def saxpy(self, x, y):
        return y.add(x, alpha=2.5)

    def softmax(self, m):
        return m.softmax(1)

    def segments(self, x, starts):
        return self.xp.segment_reduce(x, "sum", offsets=starts, unsafe=True)

    def transpose(self, m):
        return m.T.contiguous()

    def clamped(self, m):
        return self.xp.nn.functional.pad(m[None], (1, 1, 1, 1), mode="replicate")[0]

    def sort(self, x):
        return x.sort(stable=True).values


class CompiledTorch(Torch):
    name = "torch.compile"

    @functools.cache
    def prepare(self, workload):
        body = getattr(self, workload)
        return body if workload == "heat_64_steps" else self.xp.compile(body, dynamic=False)


class Jax(Arrays):
    name, module = "JAX", "jax"

    def __init__(self, device):
        import jax

        self.jax, self.xp = jax, jax.numpy
        self.device = jax.devices(device.partition(":")[0])[int(device.partition(":")[2] or 0)]

    def put(self, array):
        return self.jax.device_put(array, self.device)

    def wait(self, results):
        self.jax.block_until_ready(results)

    def prepare(self, workload):
        body = getattr(self, workload)
        return body if workload == "filter" else self.jax.jit(body)

    def erf(self, x):
        return self.jax.lax.erf(x)

    def histogram(self, keys):
        return self.xp.bincount(keys, length=BINS)

    def segments(self, x, starts):
        count = len(starts) - 1
        owners = self.xp.repeat(self.xp.arange(count), self.xp.diff(starts), total_repeat_length=len(x))
        return self.jax.ops.segment_sum(x, owners, count, indices_are_sorted=True)

    def transpose(self, m):
        return m.T

    def heat_64_steps(self, m):
        return self.jax.lax.fori_loop(0, STEPS, lambda _, plate: self.heat(plate), m)


class Cupy(Arrays):
    name, module = "CuPy", "cupy"

    def __init__(self, device):
        import cupy
        import cupyx.scipy.special

        self.xp, self.erf = cupy, cupyx.scipy.special.erf
        cupy.cuda.Device(int(device.partition(":")[2])).use()

    def get(self, array):
        return array.get()

    def wait(self, results):
        self.xp.cuda.Device().synchronize()

    def prepare(self, workload):
        body = getattr(self, workload)
        return self.xp.fuse(lambda x, y: body(x, y)) if workload == "saxpy" else body


def problem(row):
    """The method that a row of the report stands for, and data like weft_bench's."""
    name, size = row["workload"], row["rows"] * row["columns"]
    random = np.random.default_rng(1)
    floats = lambda count: [random.random(size, dtype=np.float32) for _ in range(count)]
    if name.startswith("histogram"):
        return "histogram", [random.integers(0, BINS if name == "histogram" else 1, size, dtype=np.int32)]
    if name.startswith("segments"):
        length = {"4": 4, "64": 64, "4096": 4096, "2^24": 2**24}.get(name.partition("_")[2])
        ends = np.arange(length, size, length) if length else (1 / (1 - random.random(size // 4))).astype(int).cumsum()
        return "segments", floats(1) + [np.concatenate([[0], ends[ends < size], [size]]).astype(np.int32)]
    if name in ("row_sums", "column_sums", "softmax", "transpose", "heat", "heat_64_steps"):
        return name, [floats(1)[0].reshape(row["rows"], row["columns"])]
    if name == "black_scholes":
        return name, [1 + x for x in floats(3)]
    return name, floats({"saxpy": 2, "dot": 2, "nbody": 4}.get(name, 1))


def flatten(library, results):
    return np.concatenate([library.get(r).ravel() for r in (results if isinstance(results, tuple) else (results,))])


def measure(library, workload, inputs, expected):
    function, arguments = library.prepare(workload), [library.put(x) for x in inputs]

    def sample(batch):
        start = time.perf_counter()
        for _ in range(batch):
            results = function(*arguments)
        library.wait(results)
        return (time.perf_counter() - start) / batch

    got = flatten(library, function(*arguments))
    right = got.shape == expected.shape and np.allclose(got, expected, 1e-3, 1e-5 * np.abs(expected).max())
    once = sample(1)
    batch = max(1, min(2000, int(0.02 / once)))
    low, median, high = statistics.quantiles(sample(batch) for _ in range(3 if once > 0.2 else 11))
    return {"by": library.name, "seconds": median, "low": low, "high": high, "right": bool(right)}


def main(path):
    with open(path) as file:
        report = json.load(file)
    device = report["device"]
    kinds = [Torch, CompiledTorch, Jax] if device == "cpu" else [Torch, CompiledTorch, Jax, Cupy]
    libraries = [kind(device) for kind in kinds if importlib.util.find_spec(kind.module)]
    if not libraries:
        return print("Python peers: skipped, since none of torch, jax and cupy is installed")

    speedups = {library.name: [] for library in libraries}
    for row in [row for row in report["rows"] if row["by"] == "weft" and row["workload"] != "copy"]:
        workload, inputs = problem(row)
        precise = [x if x.dtype != np.float32 or workload == "nbody" else x.astype(np.float64) for x in inputs]
        expected = flatten(Arrays(), Arrays().prepare(workload)(*precise))
        print(f"{row['workload']:<19} 2^{row['log2']} weft {row['seconds'] * 1e3:.4g}", end="")
        for library in libraries:
            try:
                timed = row | measure(library, workload, inputs, expected)
            except Exception as error:  # each library has its own for a full device, or a missing operation
                print(f" | {library.name} failed: {type(error).__name__}", end="")
                continue
            report["rows"].append(timed)
            speedups[library.name].append(timed["seconds"] / row["seconds"])
            spread = f"({timed['low'] * 1e3:.4g}-{timed['high'] * 1e3:.4g})"
            print(f" | {library.name} {timed['seconds'] * 1e3:.4g}{'' if timed['right'] else '*'} {spread}", end="")
        print(flush=True)
    for name, ratios in speedups.items():
        if ratios:
            print(f"geometric mean over {len(ratios)} rows: {statistics.geometric_mean(ratios):.2f} times as fast as {name}")
    with open(path, "w") as file:
        json.dump(report, file, indent=1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
