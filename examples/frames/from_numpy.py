"""Calls the library on NumPy's own arrays, and compares it with NumPy. Usage: from_numpy.py LIBRARY"""

import ctypes
import sys
import time

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Counts = NDArray[np.int64]


class Image(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_void_p), *((name, ctypes.c_int64) for name in ("rows", "columns", "pitch"))]


def image(pixels: Pixels) -> Image:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or pixels.strides[1:] != (3, 1):
        raise ValueError("a frame has three adjacent bytes to a pixel, and adjacent pixels in each row")
    return Image(pixels.ctypes.data, *pixels.shape[:2], pixels.strides[0])


library = ctypes.CDLL(sys.argv[1])
library.frames_enhance.argtypes = [Image, ctypes.c_float, Image, ctypes.c_void_p]
library.frames_enhance.restype = ctypes.c_char_p


def by_library(rgb: Pixels, sharpness: float) -> tuple[Pixels, Counts]:
    bgr, counts = np.empty(rgb.shape, np.uint8), np.empty(256, np.int64)
    if error := library.frames_enhance(image(rgb), sharpness, image(bgr), counts.ctypes.data):
        raise RuntimeError(error.decode())
    return bgr, counts


def brightness(rgb: Pixels) -> Counts:
    return rgb.astype(np.int64) @ np.array([77, 150, 29], np.int64) >> 8


def by_numpy(rgb: Pixels, sharpness: float) -> tuple[Pixels, Counts]:
    grey = brightness(rgb)
    wide = np.pad(grey, 1, "edge")
    detail = 4 * grey - wide[:-2, 1:-1] - wide[2:, 1:-1] - wide[1:-1, :-2] - wide[1:-1, 2:]
    gain = np.float32(255) / np.float32(max(grey.max() - grey.min(), 1))
    edges = np.float32(sharpness) * detail.astype(np.float32)[..., None]
    levels = np.clip(((rgb.astype(np.int64) - grey.min()).astype(np.float32) + edges) * gain, 0, 255).astype(np.uint8)
    return levels[..., ::-1], np.bincount(brightness(levels).ravel(), minlength=256).astype(np.int64)


def main() -> int:
    whole = np.random.default_rng(1).integers(40, 200, (1080, 1920, 3), np.uint8)
    right = True
    for frame in whole, whole, whole[7:488, 3:644], whole[:1, :1], whole[::2, 5:8]:
        start = time.perf_counter()
        ours = by_library(frame, 0.25)
        middle = time.perf_counter()
        theirs = by_numpy(frame, 0.25)
        print(f"{frame.shape[:2]}: {(middle - start) * 1e3:.2f} ms; NumPy {(time.perf_counter() - middle) * 1e3:.2f} ms")
        right = right and np.array_equal(ours[0], theirs[0]) and np.array_equal(ours[1], theirs[1])
    try:
        by_library(whole, -1)
    except RuntimeError as error:
        print(error)
        return 0 if right else 1
    return 1


if __name__ == "__main__":
    sys.exit(main())
