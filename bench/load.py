"""Jobs on a running master beside `salt` and a bare client, and a bus far faster than a real one."""

import contextlib
import json
import random
import re
import select
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from harness import ROOT, Bench, Timing
from terminal import ENTER, F4, F6, Terminal

HERE = Path(__file__).parent
SALT_LIMIT = 40
RATE = 30_000  # above the target, so that keeping up with it shows
NEAR_FLOOR = "within 1.2 times the floor"


def run(bench: Bench) -> None:
    swarms = (50, 200) if bench.small else (2_000, 10_000)
    with bench.lab() as lab:
        ping(bench, lab, "*", 4, runs=30, target=NEAR_FLOOR)
        one_down(bench, lab)
        targets = (f"{NEAR_FLOOR}, a twentieth of Salt's CPU", f"{NEAR_FLOOR}, none lost")
        for count, runs, target in zip(swarms, (5, 3), targets, strict=True):
            with bench.swarm(lab, "--count", str(count)):
                ping(bench, lab, "sim*", count, runs, target)
    one_wide_job(bench, 10_000 if bench.small else 50_000)
    many_events(bench, 10 if bench.small else 100)


def ping(bench: Bench, lab: Path, glob: str, count: int, runs: int, target: str) -> None:
    """Ours and the floor take turns, so that both meet the same load. `salt` comes last: it leaves a backlog."""
    master, floor = ["-c", lab / "master/conf"], [bench.salt("python"), HERE / "floor.py", lab / "master", glob]
    commands = [floor, [bench.binary, *master, "run", glob, "test.ping", "--out", "json"],
                [bench.binary, "salt", *master, glob, "test.ping"]]
    results: list[list[Timing]] = [[] for _ in commands]
    order = random.Random(0)
    for _ in range(runs):
        for turn in order.sample(range(len(commands)), len(commands)):
            results[turn].append(bench.time(commands[turn]))
    floors, timings, like_salt = [float(it.output) for it in results[0]], results[1], results[2]
    fewest_ok = min(json.loads(timing.output)["summary"].get("ok", 0) for timing in timings)
    wall, cpu = statistics.median(it.wall for it in timings), statistics.median(it.cpu for it in timings)
    least = statistics.median(floors)

    salt = bench.time([bench.salt("salt"), *master, glob, "test.ping"], SALT_LIMIT)
    theirs = (f"stopped at {SALT_LIMIT} s" if salt.code < 0 else f"{salt.wall:.1f} s") + f", CPU {salt.cpu:.1f} s"
    bench.row(f"`test.ping`, {count:,} {'real' if glob == '*' else 'swarm'} minions, whole command",
              f"{wall:.2f} s ({wall / least:.2f} times the floor), CPU {cpu:.3f} s, at least {fewest_ok:,} ok",
              f"floor {least:.2f} s; `salt` {theirs}", target)
    wall, printed = statistics.median(it.wall for it in like_salt), min(it.output.count("True") for it in like_salt)
    bench.row("The same with `saltscope salt`",
              f"{wall:.2f} s ({wall / least:.2f} times the floor), at least {printed:,} printed", target=NEAR_FLOOR)


def one_down(bench: Bench, lab: Path) -> None:
    master = ["-c", lab / "master/conf"]
    subprocess.run([ROOT / "lab/lab", "stop", lab, "web2"], check=True)
    with Terminal(bench, [*master, "--no-ping", "web*"]) as console:
        console.wait_for("2 match")
        console.send(f"{ENTER}test.ping{ENTER}").wait_for("Run test.ping on")
        silent = console.decide(ENTER).wait_for("no answer yet")
        final = console.wait_for("1 unreachable")
    salt = bench.time([bench.salt("salt"), *master, "web*", "test.ping"], SALT_LIMIT)
    bench.row("One minion down", f"silent on screen in {silent:.1f} s, final in {final:.1f} s",
              f"`salt` {salt.wall:.1f} s", "2 s, and no later than salt")


@contextlib.contextmanager
def flooded(bench: Bench, minions: int) -> Iterator[tuple[Terminal, IO[str], IO[str]]]:
    """A console on flood.py's master, with that script's input and output."""
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    command = [bench.salt("python"), HERE / "flood.py", folder, str(minions), str(RATE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as flood:
        assert flood.stdin and flood.stdout and flood.stdout.readline() == "ready\n"
        try:
            with Terminal(bench, ["-c", folder / "conf", "--read-only"]) as console:
                console.wait_for("● connected")
                yield console, flood.stdin, flood.stdout
        finally:
            flood.terminate()


def is_silent(pipe: IO[str]) -> bool:
    return not select.select([pipe], [], [], 0)[0]


def latency(keys: list[float]) -> str:
    cuts = statistics.quantiles(keys, n=100, method="inclusive")
    return f"keys answered in {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms, worst {max(keys) * 1e3:.0f} ms"


def one_wide_job(bench: Bench, minions: int) -> None:
    with flooded(bench, minions) as (console, orders, reports):
        orders.write("new\n")
        reports.readline()
        console.send(F4).wait_for("pkg.version")
        console.send(ENTER).wait_for("sim000000")
        orders.write("returns\n")
        began = console.send("").sent
        keys = console.key_times(lambda: is_silent(reports))
        console.wait_for(f"{minions:,} ok")
        bench.row(f"{minions:,} returns of one job, offered at {RATE:,} a second, on its screen",
                  f"{minions / (console.drawn - began):,.0f} a second, {latency(keys)}",
                  target="25,000 a second, keys within 16 ms")


def many_events(bench: Bench, jobs: int) -> None:
    minions, parts = 10_000, 5
    with flooded(bench, minions) as (console, orders, reports):
        console.send(F6).wait_for("shows here")
        keys, memory, seconds = [], [], 0.0
        for _ in range(parts):
            orders.write(f"{jobs // parts}\n")
            keys += console.key_times(lambda: is_silent(reports))
            seconds += float(reports.readline())
            memory.append(f"{console.memory_mb():.0f}")
        frames = None
        while frames != console.frames:  # until the backlog is taken in
            frames = console.frames
            console.watch(0.3)
        counts = re.search(r"([\d,]+) events, ([\d,]+) older", console.screen())
        assert counts, console.screen()
        taken, sent = sum(int(count.replace(",", "")) for count in counts.groups()), jobs * (minions + 1)
        bench.row(f"{sent:,} events, on the Events screen",
                  f"{taken:,} taken in at {sent / seconds:,.0f} a second, {latency(keys)}; "
                  f"memory after each fifth {', '.join(memory)} MB", target="memory levels off")
