"""A 100 kB highstate return from each of many minions, printed in full, beside `salt`."""

from harness import Bench, Timing

SALT_LIMIT = 600
LAST_LINE = "Total states run"


def run(bench: Bench) -> None:
    count = 50 if bench.small else 2_000
    with bench.lab("web1") as lab:
        job = ["-c", lab / "master/conf", "-t", "120", "sim*", "state.highstate"]
        with bench.swarm(lab, "--count", str(count // 10)):
            fewer = bench.time([bench.binary, "salt", *job], keep=LAST_LINE)
        with bench.swarm(lab, "--count", str(count)):
            ours = bench.time([bench.binary, "salt", *job], keep=LAST_LINE)
            text = bench.time([bench.binary, "run", *job], keep="300 states")
            lines = bench.time([bench.binary, "run", *job, "--out", "ids"])
            salt = bench.time([bench.salt("salt"), *job], SALT_LIMIT, keep=LAST_LINE)

    bench.row(f"`saltscope salt`, a highstate from each of {count:,} minions", figures(ours),
              f"`salt`: {figures(salt)}", "a tenth of Salt's CPU")
    bench.row(f"The same from {count // 10:,} minions", figures(fewer), target="about the same memory")
    bench.row(f"`run`, the same from {count:,} minions", figures(text), f"`--out ids`: {figures(lines)}")


def figures(timing: Timing) -> str:
    printed = len(timing.output.splitlines())
    return f"{printed:,} printed in {timing.wall:.1f} s, CPU {timing.cpu:.2f} s, {timing.peak_mb:.0f} MB"
