"""What the benchmark's sections share: the binary, real Salt, fixtures and a stopwatch."""

import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path]


@dataclass
class Timing:
    wall: float
    cpu: float
    peak_mb: float
    code: int
    """Negative if it was cut short."""
    output: str


@dataclass
class Bench:
    binary: Path
    release: str
    scratch: Path
    small: bool
    """Try the section at a small size; its figures mean nothing."""
    rows: list[dict[str, str]] = field(default_factory=list)

    def row(self, work: str, ours: str, beside: str = "", target: str = "") -> None:
        self.rows.append({"work": work, "saltscope": ours, "beside": beside, "target": target})
        print(f"| {work} | {ours} | {beside} | {target} |", flush=True)

    def salt(self, tool: str) -> Path:
        """One of Salt's commands, or its `python`."""
        folder = subprocess.check_output([ROOT / "lab/install-salt", self.release], text=True)
        return Path(folder.strip()) / tool

    def env(self) -> dict[str, str]:
        """Keeps saltscope away from the user's own settings and history."""
        return {**os.environ, "XDG_CONFIG_HOME": str(self.scratch / "config"),
                "XDG_STATE_HOME": str(self.scratch / "state")}

    def synthetic(self, count: int) -> Path:
        """The configuration folder of a stopped master with `count` minions, written once."""
        folder = self.scratch / f"fleet{count}"
        if not folder.exists():
            script = ROOT / "tests/conformance/write_master.py"
            layout = "3008" if self.release >= "3008" else "3007"
            subprocess.run([self.salt("python"), script, folder, "--synthetic", str(count), "--layout", layout],
                           check=True, stdout=subprocess.DEVNULL)
            # Otherwise the kernel writes it out during the measurement.
            os.sync()
        return folder / "conf"

    @contextlib.contextmanager
    def lab(self, minions: str = "web1,web2,db1,mac1", *options: str) -> Iterator[Path]:
        """A running master with three workers; its configuration is in master/conf."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "L"
        script = ROOT / "lab/lab"
        try:
            subprocess.run([script, "up", folder, "--salt", self.release, "--port", str(free_ports()),
                            "--minions", minions, *(f"--set={line}" for line in ("worker_threads: 3", *options))],
                           check=True, stdout=subprocess.DEVNULL)
            yield folder
        finally:
            subprocess.run([script, "down", folder], check=False)

    @contextlib.contextmanager
    def swarm(self, lab: Path, *options: str) -> Iterator[None]:
        command = [ROOT / "lab/swarm", lab, "--seconds", "900", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as swarm:
            try:
                if swarm.stdout is None or swarm.stdout.readline().strip() != "ready":
                    raise RuntimeError("the swarm did not start")
                yield
            finally:
                swarm.terminate()

    def time(self, command: Command, limit: float = 120, keep: str = "") -> Timing:
        """Runs a command once, and kills it after `limit` seconds. Keeps only the lines that hold `keep`."""
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            child = subprocess.Popen(["timeout", "--signal=KILL", "--foreground", str(limit), *command],
                                     stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL,
                                     env=self.env())
            _, status, usage = os.wait4(child.pid, 0)
            wall = time.perf_counter() - start
            child.returncode = -1 if wall >= limit else os.waitstatus_to_exitcode(status)
            output.seek(0)
            return Timing(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, child.returncode,
                          "".join(line for line in output if keep in line))

    def median(self, command: Command, runs: int = 5, limit: float = 120) -> Timing:
        """The run with the median wall time."""
        timings = [self.time(command, limit) for _ in range(runs)]
        middle = statistics.median_low(timing.wall for timing in timings)
        return next(timing for timing in timings if timing.wall == middle)


def free_ports() -> int:
    """The first of two free loopback ports in a row."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port + 1)):
                return port
