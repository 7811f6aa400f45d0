"""A large job cache: listing it, searching it, and opening one wide job."""

import json
import subprocess
from pathlib import Path

from harness import Bench
from terminal import ENTER, F4, Terminal

SALT_LIMIT = 40


def run(bench: Bench) -> None:
    jobs, returns = (2_000, 500) if bench.small else (50_000, 10_000)
    folder = bench.scratch / "jobs"
    writer = [bench.salt("python"), Path(__file__).with_name("write_jobs.py"), folder, str(jobs), str(returns)]
    jid = subprocess.check_output(writer, text=True).strip()
    master = ["-c", folder / "conf"]

    def salt_run(*args: str) -> str:
        timing = bench.time([bench.salt("salt-run"), *master, "--out=json", *args], SALT_LIMIT)
        if timing.code < 0:
            return f"`salt-run {args[0]}` stopped at {SALT_LIMIT} s"
        found = len(json.loads(timing.output))
        return f"`salt-run {args[0]}` {timing.wall:.1f} s for {found:,}, {timing.peak_mb:.0f} MB"

    listing = bench.median([bench.binary, *master, "jobs", "--out", "ids"])
    assert listing.output.split()[0] == jid, listing
    bench.row(f"`saltscope jobs`, the newest 25 of {jobs:,}", f"{listing.wall:.2f} s, {listing.peak_mb:.0f} MB",
              salt_run("jobs.list_jobs"))
    search = bench.median([bench.binary, *master, "jobs", "--out", "ids", "--user", "oldest"], runs=3)
    assert len(search.output.split()) == 1, search
    bench.row(f"`saltscope jobs --user`, searching all {jobs:,}", f"{search.wall:.2f} s")

    with Terminal(bench, [*master, "--read-only"]) as console:
        console.wait_for("saltscope")
        shown = console.send(F4).wait_for("jobs ")
        began = console.sent
        keys = console.key_times(lambda: "the newest" not in console.screen())
        bench.row(f"Jobs screen on {jobs:,} jobs",
                  f"drawn in {shown * 1e3:.0f} ms, newest page in {console.drawn - began:.2f} s, "
                  f"slowest key meanwhile {max(keys) * 1e3:.0f} ms", target="keyboard not blocked")
        all_ok = f"{returns:,} ok"
        console.wait_for(all_ok)
        opened = console.send(ENTER).wait_until(lambda screen: "time (UTC)" not in screen and all_ok in screen)

    triage = bench.median([bench.binary, *master, "triage", jid, "--out", "returns"])
    assert len(json.loads(triage.output)) == returns, triage
    bench.row(f"One job with {returns:,} returns", f"on screen in {opened:.2f} s; `triage` {triage.wall:.2f} s",
              salt_run("jobs.lookup_jid", jid), "under 1 s")
