"""What the peers of the whole programs need of an array library, and how an expert gets it from each."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # of whichever library is being timed
Call = Callable[[], Any]


class NumPy:
    """The plain meaning of each method. It stands in for the others in a rehearsal."""

    name, module = "NumPy", "numpy"
    types: tuple[str, ...] = ("float16", "float32", "float64")

    def __init__(self, device: str) -> None:
        self.xp: Any = np
        self.device: Any = device

    def put(self, array: np.ndarray) -> Array:
        return array

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array, np.float64)

    def cast(self, array: Array, kind: str) -> Array:
        if kind not in self.types:
            raise NotImplementedError(f"it has no {kind}")
        return array.astype(kind)

    def wait(self, results: Any) -> None:
        pass

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Marks a part of a program that is worth compiling by itself."""
        return function

    def prepared(self, function: Callable[..., Any], *arguments: Any) -> Call:
        """The call, made as cheap to repeat as the library can. The function may not read a value on the host."""
        return self.direct(function, *arguments)

    def direct(self, function: Callable[..., Any], *arguments: Any) -> Call:
        """Likewise, for a function whose operations may wait for the device, and so cannot be recorded."""
        return lambda: function(*arguments)

    def with_state(self, function: Callable[..., Any], state: Any, *arguments: Any) -> Call:
        """As `prepared`. The function first takes a state, which it changes with `write`, and gives it back first."""
        return self.prepared(lambda *given: function(state, *given)[1], *arguments)

    def write(self, cache: Array, start: int, rows: Array) -> Array:
        cache[:, start : start + rows.shape[1]] = rows
        return cache

    def repeat(self, count: int, state: Any, step: Callable[[Any], Any]) -> Any:
        for _ in range(count):
            state = step(state)
        return state

    def gradient(self, loss: Callable[..., Array], parameters: tuple[Array, ...]) -> tuple[Array, ...]:
        raise NotImplementedError("it has no gradients")

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        return x @ weight + bias

    def gelu(self, x: Array) -> Array:
        return 0.5 * x * (1 + self.xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def softmax(self, x: Array) -> Array:
        powers = self.xp.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return (x - x.mean(-1, keepdims=True)) / self.xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift

    def attention(self, q: Array, k: Array, v: Array, scale: float, is_causal: bool) -> Array:
        """The axes are heads, positions and features."""
        scores = q @ k.swapaxes(1, 2) * scale
        return self.softmax(np.where(np.tri(q.shape[1], dtype=bool), scores, -1e10) if is_causal else scores) @ v

    def convolution(self, images: Array, filters: Array) -> Array:
        padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
        return np.einsum("ocij,ncyxij->noyx", filters, np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)))

    def clamped(self, plate: Array) -> Array:
        return self.xp.pad(plate, 1, mode="edge")

    def top(self, x: Array, count: int) -> Array:
        return np.sort(x)[: -count - 1 : -1]

    def histogram(self, x: Array, bins: int, high: float) -> Array:
        """Equal bins, from 0 to `high`."""
        return np.histogram(x, bins, (0, high))[0]

    def add_rows(self, rows: Array, targets: Array, count: int) -> Array:
        totals = np.zeros((count, rows.shape[1]), rows.dtype)
        np.add.at(totals, targets, rows)
        return totals

    def sparse(self, starts: np.ndarray, columns: np.ndarray, entries: np.ndarray) -> Any:
        """A square matrix from its compressed rows, of which none is empty."""
        return starts, columns, entries

    def times(self, matrix: Any, x: Array) -> Array:
        starts, columns, entries = matrix
        return np.add.reduceat(entries * x[columns], starts[:-1])

    def cholesky(self, a: Array) -> Array:
        return self.xp.linalg.cholesky(a)

    def lu(self, a: Array) -> Array:
        raise NotImplementedError("it has no LU factorisation")


class Torch(NumPy):
    """The library's fused operations, recorded in a CUDA graph."""

    name, module = "PyTorch", "torch"

    def __init__(self, device: str) -> None:
        self.xp = importlib.import_module("torch")
        self.functional = self.xp.nn.functional
        self.device = device
        if device != "cpu":
            self.xp.cuda.set_device(device)
        self.xp.backends.cudnn.benchmark = True
        self.xp.backends.cudnn.allow_tf32 = False  # weft's products keep all of a float's bits too.

    def put(self, array: np.ndarray) -> Array:
        return self.xp.from_numpy(array).to(self.device)

    def get(self, array: Array) -> np.ndarray:
        return array.detach().double().cpu().numpy()

    def cast(self, array: Array, kind: str) -> Array:
        return array.to(getattr(self.xp, kind))

    def wait(self, results: Any) -> None:
        if self.device != "cpu":
            self.xp.cuda.synchronize()

    def prepared(self, function: Callable[..., Any], *arguments: Any) -> Call:
        if self.device == "cpu":
            return self.direct(function, *arguments)
        cuda = self.xp.cuda
        # Whatever is compiled, tuned or set up by the first calls must be so before the recording.
        cuda.synchronize()
        with cuda.stream(cuda.Stream()):
            for _ in range(2):
                function(*arguments)
        cuda.synchronize()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            results = function(*arguments)

        # The graph has only addresses, so the call keeps the arrays alive.
        def replay(_kept: object = (function, arguments)) -> Any:
            graph.replay()
            return results

        return replay

    def gradient(self, loss: Callable[..., Array], parameters: tuple[Array, ...]) -> tuple[Array, ...]:
        leaves = tuple(parameter.detach().requires_grad_() for parameter in parameters)
        return self.xp.autograd.grad(loss(leaves), leaves)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.xp.addmm(bias, x, weight)

    def gelu(self, x: Array) -> Array:
        return self.functional.gelu(x, approximate="tanh")

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def layer_norm(self, x: Array, scale: Array, shift: Array) -> Array:
        return self.functional.layer_norm(x, scale.shape, scale, shift)

    def attention(self, q: Array, k: Array, v: Array, scale: float, is_causal: bool) -> Array:
        # Its fused kernels take only arrays with an axis for the batch.
        attend = self.functional.scaled_dot_product_attention
        return attend(q[None], k[None], v[None], scale=scale, is_causal=is_causal)[0]

    def convolution(self, images: Array, filters: Array) -> Array:
        return self.functional.conv2d(images, filters, padding=1)

    def clamped(self, plate: Array) -> Array:
        return self.functional.pad(plate[None], (1, 1, 1, 1), mode="replicate")[0]

    def top(self, x: Array, count: int) -> Array:
        return x.topk(count).values

    def histogram(self, x: Array, bins: int, high: float) -> Array:
        return x.histc(bins, 0, high)

    def add_rows(self, rows: Array, targets: Array, count: int) -> Array:
        return rows.new_zeros(count, rows.shape[1]).index_add_(0, targets, rows)

    def sparse(self, starts: np.ndarray, columns: np.ndarray, entries: np.ndarray) -> Any:
        parts, count = map(self.put, (starts, columns, entries)), len(starts) - 1
        return self.xp.sparse_csr_tensor(*parts, size=(count, count), check_invariants=False)

    def times(self, matrix: Any, x: Array) -> Array:
        return matrix @ x

    def lu(self, a: Array) -> Array:
        return self.xp.linalg.lu_factor_ex(a).LU


class CompiledTorch(Torch):
    """Likewise, with each fused part compiled."""

    name = "torch.compile"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        # Programs share functions, and past this limit the eager code would be timed in silence.
        self.xp._dynamo.config.cache_size_limit = 256

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.xp.compile(function, dynamic=False)


class Jax(NumPy):
    """Each program is one jitted function, with its loops inside."""

    name, module = "JAX", "jax"
    types = (*NumPy.types, "bfloat16")

    def __init__(self, device: str) -> None:
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.xp = self.jax.numpy
        kind, _, ordinal = device.partition(":")
        self.is_gpu = kind == "cuda"
        self.device = self.jax.devices(kind)[int(ordinal or 0)]

    def put(self, array: np.ndarray) -> Array:
        return self.jax.device_put(array, self.device)

    def wait(self, results: Any) -> None:
        self.jax.block_until_ready(results)

    def jit(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        def traced(*arguments: Any) -> Any:
            # weft's products keep all of a float's bits too.
            has_floats = self.jax.tree.leaves(arguments)[0].dtype == np.float32
            with self.jax.default_matmul_precision("highest" if has_floats else "default"):
                return function(*arguments)

        return self.jax.jit(traced, **options)

    def direct(self, function: Callable[..., Any], *arguments: Any) -> Call:
        return super().direct(self.jit(function), *arguments)

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.jax.jit(function)

    def with_state(self, function: Callable[..., Any], state: Any, *arguments: Any) -> Call:
        step = self.jit(function, donate_argnums=0)

        def call() -> Any:
            nonlocal state
            state, results = step(state, *arguments)
            return results

        return call

    def write(self, cache: Array, start: int, rows: Array) -> Array:
        return cache.at[:, start : start + rows.shape[1]].set(rows)

    def repeat(self, count: int, state: Any, step: Callable[[Any], Any]) -> Any:
        return self.jax.lax.fori_loop(0, count, lambda _, now: step(now), state)

    def gradient(self, loss: Callable[..., Array], parameters: tuple[Array, ...]) -> tuple[Array, ...]:
        return self.jax.grad(loss)(parameters)

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x)

    def attention(self, q: Array, k: Array, v: Array, scale: float, is_causal: bool) -> Array:
        how = "cudnn" if self.is_gpu and q.dtype == np.float16 else "xla"
        operands = (x.swapaxes(0, 1)[None] for x in (q, k, v))
        mixed = self.jax.nn.dot_product_attention(*operands, scale=scale, is_causal=is_causal, implementation=how)
        return mixed[0].swapaxes(0, 1)

    def convolution(self, images: Array, filters: Array) -> Array:
        return self.jax.lax.conv(images, filters, (1, 1), "SAME")

    def top(self, x: Array, count: int) -> Array:
        return self.jax.lax.top_k(x, count)[0]

    def histogram(self, x: Array, bins: int, high: float) -> Array:
        return self.xp.zeros(bins, np.int32).at[(x * (bins / high)).astype(np.int32)].add(1)

    def add_rows(self, rows: Array, targets: Array, count: int) -> Array:
        return self.jax.ops.segment_sum(rows, targets, count)

    def sparse(self, starts: np.ndarray, columns: np.ndarray, entries: np.ndarray) -> Any:
        rows = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
        return tuple(map(self.put, (rows, columns, entries)))

    def times(self, matrix: Any, x: Array) -> Array:
        rows, columns, entries = matrix
        return self.jax.ops.segment_sum(entries * x[columns], rows, len(x), indices_are_sorted=True)

    def lu(self, a: Array) -> Array:
        return self.jax.lax.linalg.lu(a)[0]
