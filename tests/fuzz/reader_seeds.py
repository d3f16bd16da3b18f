"""Has NumPy write the files that readers.sh starts from, and the words it inserts. Usage: reader_seeds.py FOLDER"""
import io
import pathlib
import sys
import zipfile

import numpy as np

folder = pathlib.Path(sys.argv[1])
spot = [("x", "<f4"), ("z", ">c16")]
particle = [("charge", "i1"), ("place", "<f8", (2,)), ("spot", spot), ("alive", "?")]
others = [(("title", "tag"), "U2"), ("when", "M8[ns]"), ("\u00e9", "S3", (2, 1))]
types = ["?", "i1", "u1", ">i2", "<i4", "<u8", "<f2", ">f4", "<f8", "<c8", ">c16", "U2", "O"]
types += [particle, np.dtype(particle, align=True), others + particle[::-1]]


def image(array: np.ndarray, version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def keep(kind: str, contents: list[bytes]) -> None:
    (folder / kind).mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(contents):
        (folder / kind / f"seed{number}").write_bytes(content)


def archive(method: int, zip64: bool) -> bytes:
    file = io.BytesIO()
    arrays = {"a": np.arange(12, dtype="i4").reshape(2, 3, 2).T, "b": np.ones(2, particle), "c": np.ones(300, "u1")}
    with zipfile.ZipFile(file, "w", method) as entries:
        for name, array in arrays.items():
            with entries.open(name + ".npy", "w", force_zip64=zip64) as entry:
                entry.write(image(array))
    return file.getvalue()


def claiming(descr: str, count: int) -> bytes:
    """A header with no elements after it. Mutation seldom makes a new type and a large shape at once."""
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (count,)})
    return file.getvalue()


def boastful(method: int) -> bytes:
    """An archive whose entry and whose header agree on a size that the entry does not have."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as entries:
        entries.writestr("a.npy", claiming("|u1", 2**30))
        entries.getinfo("a.npy").file_size += 2**30
    return file.getvalue()


shapes = [(), (0,), (3,), (2, 2), (2, 1, 3)]
keep("npy", [image(np.ones(shape, kind, order)) for kind in types for shape in shapes for order in "CF"]
     + [image(np.ones(2, particle), (major, 0)) for major in (2, 3)]
     + [claiming(descr, 10**5) for descr in ("<f2", "<bf16", "|V0")])
methods = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2]
keep("npz", [archive(method, zip64) for method in methods for zip64 in (False, True)]
     + [boastful(method) for method in methods])

words = ["descr", "fortran_order", "shape", "True", "False", "charge", "place", "spot", "alive"]
words += ["('a', '<f4'), ", "(2,)"]
words += ["b1", "i8", "u2", "f2", "bf16", "c8", "c16", "V0", "U9", "|O", "2147483648", "4294967296", "72057594037927936"]
words += [r"PK\x01\x02", r"PK\x03\x04", r"PK\x05\x06", r"PK\x06\x06", r"PK\x06\x07", r"\xff\xff\xff\xff"]
(folder / "words").write_text("".join(f'"{word}"\n' for word in words))
