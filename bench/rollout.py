"""`-b 10%` over one-second jobs on a real master, with what ran read from the swarm's own log."""

import itertools
import json
from pathlib import Path

from harness import Bench, Timing

IDEAL_SECONDS = 10


def run(bench: Bench) -> None:
    count = 100 if bench.small else 2000
    with bench.lab(minions="") as lab, bench.swarm(lab, "--count", str(count), "--delay", "1"):
        flags = ["-c", lab / "master/conf", "-b", "10%", "*"]
        ours = bench.time([bench.binary, "run", *flags, "bench.ours"])
        salts = bench.time([bench.salt("salt"), *flags, "bench.salts"], limit=180)
        bench.row(f"`-b 10%`, {count:,} one-second jobs (ideal: {IDEAL_SECONDS} s)",
                  describe(ours, lab, "bench.ours"), "`salt`: " + describe(salts, lab, "bench.salts"),
                  f"{1.5 * IDEAL_SECONDS:.0f} s")


def describe(timing: Timing, lab: Path, fun: str) -> str:
    logged = map(json.loads, (lab / "swarm.log").read_text().splitlines())
    runs = [run for run in logged if run["fun"] == fun and run["end"]]
    edges = sorted([(run["start"], 1) for run in runs] + [(run["end"], -1) for run in runs])
    at_once = max(itertools.accumulate(step for _, step in edges), default=0)
    cut = "cut short at " if timing.code < 0 else ""
    return (f"{cut}{timing.wall:.1f} s, {timing.cpu:.1f} s of CPU; {len(runs):,} runs on "
            f"{len({run['id'] for run in runs}):,} minions, at most {at_once} at once, "
            f"{len({run['jid'] for run in runs}):,} jids")
