"""Runs GPT-2 as machine code, and holds its logits and its tokens against NumPy's.

Usage: gpt2_compare.py PROGRAM LIBRARY MODEL_FOLDER, with benchmarks/arrays on PYTHONPATH
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gpt2 import Model

PROMPT = "The best way to learn a programming language is"
FURTHER_TOKENS = 7  # The later ones are replayed from a graph.
TOLERANCE = 1e-5  # of the largest logit


def agrees(program: str, folder: Path, environment: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as output:
        subprocess.run([program, folder, output, PROMPT, str(FURTHER_TOKENS)], env=os.environ | environment, check=True)
        tokens = np.load(f"{output}/tokens.npy")
        got = np.load(f"{output}/logits.npy").reshape(len(tokens) - 1, -1)
    # NumPy reads the whole text in one pass, so it shares no mistake in the use of the cache.
    wanted = Model(folder, len(got)).forward(tokens[:-1], 0)
    difference, largest = np.abs(got - wanted).max(), np.abs(wanted).max()
    chosen = slice(-FURTHER_TOKENS - 1, None)
    same_tokens = np.array_equal(wanted[chosen].argmax(1), tokens[chosen])
    is_right = bool(same_tokens and difference <= TOLERANCE * largest)
    print(
        f"{'right' if is_right else 'WRONG'}: {got.shape[0]} x {got.shape[1]} logits differ from NumPy's by at most "
        f"{difference:.1e}, or {difference / largest:.1e} of the largest, "
        f"and NumPy chooses {'the same' if same_tokens else 'OTHER'} tokens"
    )
    return is_right


def main(program: str, library: str, folder: str) -> int:
    interpreted = {"WEFT_DEVICE": "cuda", "WEFT_CUDA_DRIVER": library, "DOUBLE_MULTIPROCESSORS": "132"}
    results = []
    for title, cublas in [("with the stand-in for cuBLAS", library), ("with weft's own kernels alone", "none")]:
        print(f"== {title}", flush=True)
        results.append(agrees(program, Path(folder), interpreted | {"WEFT_CUBLAS": cublas}))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
