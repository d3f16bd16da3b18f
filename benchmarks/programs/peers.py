"""Times PyTorch, JAX and torch.compile, where installed, on the rows of weft_programs' report, and adds them to it.

Each library runs in a process of its own, since one that preallocates the GPU's memory would starve the others. Each
row is saved as soon as it is measured. WEFT_PYTHON_PEERS may list the libraries, separated by commas; NumPy can be one.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from libraries import Call, CompiledTorch, Jax, NumPy, Torch
from peer_programs import PROGRAMS, Setting

Row = dict[str, Any]

# The one that spends longest compiling comes last, and so gets the time that the others leave.
PEERS: list[type[NumPy]] = [Torch, Jax, CompiledTorch]
LIBRARIES = {kind.name: kind for kind in PEERS} | {NumPy.name: NumPy}
SKIPPED = 77


def is_right(library: NumPy, program: str, answer: Row) -> bool:
    """Whether the small size gives weft's answer. Libraries round at other places, so they get more room than weft."""
    results = PROGRAMS[program](Setting(library, False))()
    parts = results if isinstance(results, tuple) else (results,)
    got = np.concatenate([(part if isinstance(part, np.ndarray) else library.get(part)).ravel() for part in parts])
    wanted = np.array(answer["values"])
    room = 2 * answer["tolerance"] * np.abs(wanted).max()
    return len(got) == answer["count"] and bool(np.abs(got[:: answer["stride"]] - wanted).max() <= room)


def measure(library: NumPy, call: Call) -> Row:
    def sample(batch: int) -> float:
        start = time.perf_counter()
        for _ in range(batch):
            results = call()
        library.wait(results)
        return (time.perf_counter() - start) / batch

    sample(2)  # compiles it
    once = sample(1)
    batch = max(1, min(2000, int(0.02 / once)))
    low, median, high = statistics.quantiles(sample(batch) for _ in range(3 if once > 0.05 else 11))
    return {"seconds": median, "low": low, "high": high}


def in_brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def time_library(name: str, path: Path, seconds: float) -> int:
    """Replaces the library's rows in the report. It starts no program after `seconds`."""
    end = time.monotonic() + seconds
    report = json.loads(path.read_text())
    report["rows"] = [row for row in report["rows"] if row["by"] != name]
    device = report["device"] if report["device"].startswith("cuda") else "cpu"
    try:
        library = LIBRARIES[name](device)
    except Exception as error:  # noqa: BLE001 - each library has its own for a build that lacks the device
        print(f"{name} is skipped, since it cannot use {device}: {in_brief(error)}")
        return SKIPPED
    # torch.compile runs the functions that PyTorch runs, and compiling their small sizes too would halve its rows.
    checker = Torch(library.device) if isinstance(library, CompiledTorch) else library
    ours = [row for row in report["rows"] if row["by"] == "weft" and row["program"] in PROGRAMS]
    ratios, all_right = [], True
    for number, own in enumerate(ours):
        program = own["program"]
        if time.monotonic() > end:
            print(f"{name} skipped for want of time: {' '.join(row['program'] for row in ours[number:])}")
            break
        title = f"{program:<22} weft {own['seconds'] * 1e6:9.1f} us | {name}"
        try:
            timed = measure(library, PROGRAMS[program](Setting(library, report["size"] == "full")))
            right = is_right(checker, program, report["answers"][program])
        except Exception as error:  # noqa: BLE001 - each library has its own for a full device, or a missing operation
            print(f"{title} skipped: {in_brief(error)}", flush=True)
            continue
        report["rows"].append({"program": program, "by": name, **timed, "right": right})
        draft = path.with_name(path.name + ".draft")
        draft.write_text(json.dumps(report))
        draft.replace(path)
        all_right &= right
        ratios.append(own["seconds"] / timed["seconds"])
        verdict = "" if right else ", but its answer DIFFERS"
        print(f"{title} {timed['seconds'] * 1e6:9.1f} us, so weft takes {ratios[-1]:.2f}{verdict}", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"By the geometric mean of {len(ratios)} programs, weft takes {mean:.2f} times as long as {name}.")
    return 0 if all_right and (ratios or time.monotonic() > end or not ours) else 1


def main(path: Path, seconds: float) -> int:
    end = time.monotonic() + seconds
    installed = [kind.name for kind in PEERS if importlib.util.find_spec(kind.module)]
    names = chosen.split(",") if (chosen := os.environ.get("WEFT_PYTHON_PEERS")) else installed
    if unknown := [name for name in names if name not in LIBRARIES]:
        sys.exit(f"WEFT_PYTHON_PEERS names {', '.join(unknown)}, but the libraries are {', '.join(LIBRARIES)}")
    if not names:
        print("The peers are skipped, since neither torch nor jax is installed.")
        return SKIPPED
    statuses = []
    for done, name in enumerate(names):
        share = (end - time.monotonic()) / (len(names) - done)
        command = [sys.executable, __file__, str(path), "--library", name, f"--seconds={share}"]
        statuses.append(subprocess.run(command, check=False).returncode)
    return SKIPPED if set(statuses) == {SKIPPED} else 1 if set(statuses) - {0, SKIPPED} else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--seconds", type=float, default=math.inf, help="the time that the libraries share")
    parser.add_argument("--library", choices=LIBRARIES, help="time only this one, in this process")
    options = parser.parse_args()
    if options.library:
        sys.exit(time_library(options.library, options.report, options.seconds))
    sys.exit(main(options.report, options.seconds))
