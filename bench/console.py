"""The console through a pseudo-terminal: first frame, key to finished frame, and idleness."""

import os
import statistics
from pathlib import Path

from harness import Bench
from terminal import Terminal

CLEAR = "\x15"
# Each is typed in full, after the one before is cleared. A term is scanned only the first time that it is seen.
TARGETS = {
    "a four-term compound": ["G@os:Rocky and G@env:prod and not web* and G@site:ams1"],
    "two regexes": [r"E@(web|db)\d+[05]\.(ams|fra)\d and P@osrelease:(9|22)\..*"],
    "a regex on `host`": [
        "G@kernel:Linux and P@host:[a-z]+0" + digits for digits in ["123456789", "99887766", "5.*7$", r"\d+1$"]
    ],
    "globs on `fqdn`": [
        "G@fqdn:" + glob
        for glob in ["*.ams1.example.com", "web0*7.fra?.example.*", "*[05].*.example.org", "db01234?.ams2.example.com"]
    ],
    "globs on `ipv4`": [
        "G@ipv4:" + glob
        for glob in ["10.1.2*.1?", "*.200.*.7", "10.?.1[0-4]*.25[0-4]", "192.168.100.*", "*.1*.1*.1*9", "10.0.17.33"]
    ],
}
# A key's first frame shows the text, and its last the preview of that. This much quiet ends them.
QUIET = 0.15
IDLE_SECONDS = 10


def run(bench: Bench) -> None:
    count = 2_000 if bench.small else 100_000
    with Terminal(bench, ["-c", bench.synthetic(count), "--salt-version", bench.release]) as terminal:
        bench.row(f"First frame, {count:,} minions", milliseconds(terminal.wait_for("target")), target="100 ms")
        loaded = terminal.wait_until(lambda screen: f"{count:,} minions" in screen and "partial" not in screen)
        bench.row(f"Whole fleet loaded in the console, {count:,} minions", f"{loaded:.1f} s")
        for name, targets in TARGETS.items():
            times = [finished_frame(terminal, key) for target in targets for key in CLEAR + target]
            p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
            ours = (f"p50 {milliseconds(statistics.median(times))}, p99 {milliseconds(p99)}, "
                    f"worst of {len(times)} {milliseconds(max(times))}")
            bench.row(f"Key to finished frame, typing {name}, {count:,} minions", ours, target="p99 8 ms")
        bench.row(f"Console memory, {count:,} minions", f"{terminal.memory_mb():.0f} MB", target="400 MB")

    with bench.lab() as lab, Terminal(bench, ["-c", lab / "master/conf"]) as terminal:
        terminal.wait_until(lambda screen: screen.count(" up ") >= 4 and "pinging" not in screen)
        terminal.watch(1)
        frames, cpu = terminal.frames, cpu_seconds(terminal)
        terminal.watch(IDLE_SECONDS)
        share = (cpu_seconds(terminal) - cpu) / IDLE_SECONDS
        bench.row(f"Idle console, real master, {IDLE_SECONDS} s",
                  f"{terminal.frames - frames} redraws, {share:.1%} of a core", target="none, 1%")


def finished_frame(terminal: Terminal, key: str) -> float:
    """Seconds from a key to the end of the last frame that it caused."""
    frames = terminal.frames
    terminal.send(key).wait_until(lambda _: terminal.frames > frames)
    while terminal.frames > frames:
        frames = terminal.frames
        terminal.watch(QUIET)
    return terminal.drawn - terminal.sent


def cpu_seconds(terminal: Terminal) -> float:
    fields = Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"
