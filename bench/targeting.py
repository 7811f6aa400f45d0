"""`saltscope match` beside `salt --preview-target`, and how its time and memory grow."""

import re

from harness import Bench, Command, Timing

TARGET = "G@os:Rocky and G@env:prod and web* and not I@app:port:9000"


def run(bench: Bench) -> None:
    count = 300 if bench.small else 10_000
    conf = bench.synthetic(count)
    ours = match(bench, count)
    salt = bench.median([bench.salt("salt"), "-c", conf, "--preview-target", "-C", TARGET], runs=3)
    # Minions of mixed releases agree with the master on this target, so the answers must be equal.
    if not ours.output or ours.output.split() != sorted(re.findall(r"^- (\S+)", salt.output, re.MULTILINE)):
        raise RuntimeError("saltscope and salt select different minions")
    floor = bench.median(["find", conf.parent / "cache", "-name", "*.p", "-exec", "sh", "-c",
                          'cat "$@" > /dev/null', "cat", "{}", "+"])
    bench.row(f"`match`, four terms, {count:,} minions",
              f"{ours.wall:.2f} s, {salt.wall / ours.wall:.0f} times faster",
              f"`salt --preview-target` {salt.wall:.1f} s; `cat` of the cache {floor.wall:.2f} s",
              "15 times faster")

    large = match(bench, 10 * count)
    bench.row(f"`match`, {10 * count:,} minions", f"{large.wall:.2f} s, {large.peak_mb:.0f} MB", target="under 400 MB")
    bench.row("`match`, ten times the minions",
              f"{large.wall / ours.wall:.1f} times the time, {large.peak_mb / ours.peak_mb:.1f} times the memory",
              target="at most 12 times")


def match(bench: Bench, count: int) -> Timing:
    command: Command = [bench.binary, "-c", bench.synthetic(count), "--salt-version", bench.release,
                        "match", "-C", TARGET, "--out", "ids"]
    timing = bench.median(command)
    if timing.code != 0:
        raise RuntimeError(f"saltscope match exited with {timing.code}")
    return timing
