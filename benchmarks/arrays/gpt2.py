"""GPT-2's forward pass in NumPy, which is both the reference for weft's logits and its peer."""

import json
from pathlib import Path

import numpy as np


class Model:
    def __init__(self, folder: Path, length: int) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        data = (folder / "model.safetensors").read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        self.weights = {
            name.removeprefix("transformer."): np.frombuffer(data[start + first : start + end], np.float32)
            .reshape(tensor["shape"])
            .copy()
            for name, tensor in json.loads(data[8:start]).items()
            if tensor.get("dtype") == "F32"
            for first, end in [tensor["data_offsets"]]
        }
        heads = self.config["n_head"]
        self.cache = np.zeros((self.config["n_layer"], 2, heads, length, self.config["n_embd"] // heads), np.float32)

    def linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self.weights[name + ".weight"] + self.weights[name + ".bias"]

    def layer_norm(self, x: np.ndarray, name: str) -> np.ndarray:
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_epsilon"])
        return normal * self.weights[name + ".weight"] + self.weights[name + ".bias"]

    def forward(self, tokens: np.ndarray, start: int) -> np.ndarray:
        """The logits after each token, of which the first is at position `start`."""
        count, end = len(tokens), start + len(tokens)
        is_visible = np.arange(end) <= np.arange(start, end)[:, None]
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][start:end]
        for layer, (keys, values) in enumerate(self.cache):
            name = f"h.{layer}."
            qkv = self.linear(self.layer_norm(x, name + "ln_1"), name + "attn.c_attn")
            q, keys[:, start:end], values[:, start:end] = qkv.reshape(count, 3, len(keys), -1).transpose(1, 2, 0, 3)
            scores = np.where(is_visible, q @ keys[:, :end].transpose(0, 2, 1) / q.shape[-1] ** 0.5, np.float32(-1e10))
            powers = np.exp(scores - scores.max(-1, keepdims=True))
            mixed = powers / powers.sum(-1, keepdims=True) @ values[:, :end]
            x = x + self.linear(mixed.transpose(1, 0, 2).reshape(count, -1), name + "attn.c_proj")
            h = self.linear(self.layer_norm(x, name + "ln_2"), name + "mlp.c_fc")
            x = x + self.linear(0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h))), name + "mlp.c_proj")
        return self.layer_norm(x, "ln_f") @ self.weights["wte.weight"].T
