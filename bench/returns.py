"""One huge return in the console: how soon it can be read, and whether keys wait for it."""

import json
import statistics

from harness import Bench
from terminal import ENTER, Terminal

ENTRY_BYTES = 100
PAGE_DOWN = "\x1b[6~"
MODULE = """
def tree(count):
    return {f"key{number:07}": {"path": "x" * 70, "size": number} for number in range(count)}
"""


def run(bench: Bench) -> None:
    megabytes = 2 if bench.small else 50
    count = megabytes * 1_000_000 // ENTRY_BYTES
    with bench.lab("web1", "max_event_size: 100000000") as lab:
        modules = lab / "master/states/_modules"
        modules.mkdir()
        (modules / "large.py").write_text(MODULE)
        conf = lab / "master/conf"
        synced = bench.time([bench.binary, "-c", conf, "run", "web1", "saltutil.sync_modules", "--out", "returns"])
        if json.loads(synced.output) != {"web1": ["modules.large"]}:
            raise RuntimeError(synced.output)

        with Terminal(bench, ["-c", conf, "web1"]) as terminal:
            terminal.wait_for("1 match")
            terminal.send(f"{ENTER}large.tree {count}{ENTER}").wait_for("Run large.tree on")
            terminal.decide(ENTER).wait_for("1 minion ")
            arriving = terminal.key_times(lambda: "size: 0" not in terminal.screen())
            terminal.send(ENTER).watch(0.2)
            paging = [next_frame(terminal, PAGE_DOWN) for _ in range(50)]
            search = terminal.send(f"/\x1b[200~key{count - 1:07}\x1b[201~").wait_for(f"▾ key{count - 1:07}")

            work = f"a {megabytes} MB return of {count:,} entries"
            bench.row(f"Key to frame while {work} arrives", spread(arriving))
            bench.row(f"Paging through {work}", spread(paging), target="16 ms")
            bench.row(f"Finding the last key of {work}", f"{search * 1000:.0f} ms")
            bench.row(f"Console memory with {work}", f"{terminal.memory_mb():.0f} MB")


def next_frame(terminal: Terminal, key: str) -> float:
    frames = terminal.frames
    seconds = terminal.send(key).wait_until(lambda _: terminal.frames > frames)
    terminal.watch(0.03)
    return seconds


def spread(times: list[float]) -> str:
    return f"p50 {statistics.median(times) * 1000:.1f} ms, worst of {len(times)} {max(times) * 1000:.0f} ms"
