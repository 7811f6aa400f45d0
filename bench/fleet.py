"""The Fleet screen on a job cache full of scheduled highstates: its first start, and the next."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import Bench
from terminal import Terminal

RUNS = 6
F9 = "\x1b[20~"
# saltscope reads again what was written in the last five seconds.
SETTLE = 7


def run(bench: Bench) -> None:
    full = 200 if bench.small else 10_000
    for count in (full // 10, full):
        conf = bench.synthetic(count)
        writer = [bench.salt("python"), Path(__file__).with_name("write_highstates.py"), conf.parent, str(RUNS)]
        subprocess.run(writer, check=True)
        subprocess.run(["sync"], check=True)
        time.sleep(SETTLE)
        work = f"Fleet screen, {count:,} minions with {RUNS} highstates of 100 states each"
        evict(conf.parent)
        rows, whole, _, _ = open_screen(bench, conf, count, types=False)
        bench.row(f"{work}, read from the disk", f"first rows in {rows:.2f} s, all in {whole:.2f} s",
                  target="0.5 s and 5 s")
        starts = []
        for _ in range(3):
            shutil.rmtree(bench.env()["XDG_STATE_HOME"])
            starts.append(open_screen(bench, conf, count, types=False))
        rows, whole, memory, _ = sorted(starts, key=lambda start: start[1])[1]
        bench.row("The same, cached, median of 3", f"first rows in {rows:.2f} s, all in {whole:.2f} s; {memory:.0f} MB",
                  target="0.5 s and 5 s")
        _, whole, _, _ = open_screen(bench, conf, count, types=False)
        bench.row("The same, on the next start", f"all in {whole:.2f} s", target="1 s")
        shutil.rmtree(bench.env()["XDG_STATE_HOME"])
        *_, keys = open_screen(bench, conf, count, types=True)
        keys.sort()
        bench.row("A key during the first reading",
                  f"median {keys[len(keys) // 2] * 1e3:.1f} ms, worst of {len(keys)} {keys[-1] * 1e3:.0f} ms",
                  target="16 ms")
        shutil.rmtree(next(conf.parent.glob("**/jobs")))


def evict(folder: Path) -> None:
    """Takes the jobs' loads out of the page cache, where a master that has just written them has them."""
    for path in folder.glob("**/.load.p"):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def open_screen(bench: Bench, conf: Path, count: int, types: bool) -> tuple[float, float, float, list[float]]:
    """Seconds from the start to the first rows and to the whole screen, the memory, and each key's time."""
    with Terminal(bench, ["-c", conf, "--salt-version", bench.release, "--read-only"]) as console:
        began = console.sent
        console.wait_for("saltscope")
        console.send(F9).wait_for("accepted")
        rows = console.drawn - began
        keys = console.key_times(lambda: "reading the job cache" in console.screen()) if types else []
        console.wait_until(lambda screen: "reading the job cache" not in screen and "no known highstate" not in screen
                           and f" {count // 10:,} drifted" in screen)
        whole, memory = console.drawn - began, console.memory_mb()
        # It stores its summary meanwhile.
        console.watch(1)
        return rows, whole, memory, keys
