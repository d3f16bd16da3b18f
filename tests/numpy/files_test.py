"""NumPy writes each kind of .npy file, weft copies it, and NumPy reads the copy. Usage: files_test.py NPY_COPY"""

import itertools
import subprocess
import sys
import tempfile

import numpy as np

TYPES = ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (5,), (2, 0, 3), (3, 4), (2, 3, 4)]
cases = list(itertools.product(TYPES, SHAPES, "<>", "CF", (1, 2, 3))) + [("f4", (700, 501), ">", "F", 1)]

with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(1)
    written = {}
    for number, (kind, shape, byte_order, layout, version) in enumerate(cases):
        values = random.integers(0, 2 if kind == "b1" else 30000, shape) * (1 + 2j if kind[0] == "c" else 1)
        array = written[f"{folder}/{number}.npy"] = np.array(np.asarray(values).astype(byte_order + kind), order=layout)
        with open(f"{folder}/{number}.npy", "wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
    subprocess.run([sys.argv[1], *written], check=True)
    for case, (path, array) in zip(cases, written.items()):
        copy = np.load(path + ".copy")
        assert copy.dtype == array.dtype.newbyteorder("<") and np.array_equal(copy, array), case

    for array, cause in [(np.zeros(2, "f4,i4"), "{f0: float32, f1: int32}"), (np.array(["a"]), "U1"), (np.array([None]), "O")]:
        np.save(f"{folder}/other.npy", array)
        refusal = subprocess.run([sys.argv[1], f"{folder}/other.npy"], capture_output=True, text=True, check=False)
        assert refusal.returncode == 1 and cause in refusal.stderr, refusal
print(f"{len(cases)} files agree with NumPy {np.__version__}")
