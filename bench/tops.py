"""`top show` beside Salt's own code, how it grows, and how soon a saved file is on the Top screen."""

import json
import random
import statistics
from pathlib import Path

from harness import ROOT, Bench, Command, Timing
from terminal import Terminal

ROLES = ["web", "app", "worker", "db", "cache", "queue", "lb", "mon", "build"]
SITES = ["ams1", "fra2", "iad1", "sjc3", "sin1", "syd2"]
FORMULAS = [f"formula{number:02d}" for number in range(40)]
ORACLE_MINIONS = 3
SAVES = 5


def run(bench: Bench) -> None:
    count = 200 if bench.small else 10_000
    tree = bench.scratch / "tree"
    files = write_tree(tree)
    ours = show(bench, tree, count)
    oracle = oracle_seconds(bench, tree, count, json.loads(ours.output)["minions"])
    bench.row(f"`top show --out json`, {count:,} minions, {files} files", f"{ours.wall:.2f} s, {ours.peak_mb:.0f} MB",
              f"Salt's own code, for one minion: {oracle:.1f} s", "under 2 s and 400 MB")
    large = show(bench, tree, 10 * count, keep="\0")
    bench.row(f"The same, {10 * count:,} minions",
              f"{large.wall:.1f} s, {large.wall / ours.wall:.1f} times the time; {large.peak_mb:.0f} MB",
              target="at most 12 times")
    lint = bench.median([bench.binary, *top(bench, tree, count), "lint"])
    bench.row(f"`top lint`, {count:,} minions", f"{lint.wall:.2f} s, {lint.peak_mb:.0f} MB")
    saves(bench, tree, count)


def top(bench: Bench, tree: Path, count: int) -> Command:
    return ["-c", bench.synthetic(count), "--salt-version", bench.release,
            "top", "--states", tree / "salt", "--pillar", tree / "pillar"]


def show(bench: Bench, tree: Path, count: int, keep: str = "") -> Timing:
    timings = [bench.time([bench.binary, *top(bench, tree, count), "show", "--out", "json"], keep=keep)
               for _ in range(3)]
    if any(timing.code != 0 for timing in timings):
        raise RuntimeError("saltscope top show failed")
    return sorted(timings, key=lambda timing: timing.wall)[1]


def oracle_seconds(bench: Bench, tree: Path, count: int, ours: dict[str, dict[str, object]]) -> float:
    """Also checks our answer: it has nothing unknown, and equals Salt's for a few minions."""
    if any(minion["errors"] or minion["unknown"] for minion in ours.values()):
        raise RuntimeError("the tree has errors, or parts that are unknown")
    fleet, ids = bench.scratch / "few.json", random.Random(0).sample(sorted(ours), ORACLE_MINIONS)
    times = []
    for some in (ids[:1], ids):
        bench.time([bench.binary, "-c", bench.synthetic(count), "fleet", "-L", ",".join(some), "--export", fleet])
        oracle = bench.time([bench.salt("python"), "-B", ROOT / "tests/top/oracle.py", tree / "salt", tree / "pillar",
                             fleet, "--explain"])
        times.append(oracle.wall)
    for name, theirs in json.loads(oracle.output).items():
        if any(ours[name][key] != theirs[key] for key in ("states", "pillar", "state_files", "pillar_files")):
            raise RuntimeError(f"saltscope and Salt disagree on {name}")
    return (times[1] - times[0]) / (ORACLE_MINIONS - 1)


def saves(bench: Bench, tree: Path, count: int) -> None:
    """Each edit decides whether the first entry of the state top matches every minion, or none."""
    edits = {
        "the state top": ("salt/top.sls", "'I@switch:on':", "'I@switch:no':"),
        "a pillar file that every minion gets": ("pillar/common.sls", "switch: 'on'", "switch: 'no'"),
    }
    with Terminal(bench, top(bench, tree, count)) as terminal:
        def shows(matched: int) -> float:
            return terminal.wait_until(lambda screen: any(
                "I@switch" in line and f" {matched:,}   '" in line for line in screen.splitlines()))

        shows(count)
        for name, (path, on, off) in edits.items():
            times = []
            for old, new, matched in SAVES * [(on, off, 0), (off, on, count)]:
                terminal.watch(1.5)
                text = (tree / path).read_text().replace(old, new)
                terminal.send("")
                (tree / path).write_text(text)
                times.append(shows(matched) * 1000)
            bench.row(f"Saving {name}, until the new counts are on screen, {count:,} minions",
                      f"median {statistics.median(times):.0f} ms, worst of {len(times)} {max(times):.0f} ms",
                      target="200 ms")


def write_tree(folder: Path) -> int:
    """A tree of formulas and roles. Some files print the minion's id, so they differ for every minion."""
    pick = random.Random(1)
    files = {"pillar/common.sls": "switch: 'on'\nusers:\n" + "".join(
        f"  user{number}: {{uid: {2000 + number}, groups: [ops]}}\n" for number in range(8))}
    files["pillar/host.sls"] = "host:\n  name: {{ grains['host'] }}\n  address: {{ grains['ipv4'][0] }}\n"
    for site in SITES:
        files[f"pillar/site/{site}.sls"] = f"ntp: [ntp1.{site}.example.com, ntp2.{site}.example.com]\n"
    for number, name in enumerate(FORMULAS):
        files |= formula(name, prints_id=number % 4 == 0)
    state_top = ["base:", "  'I@switch:on':", "    - common"]
    pillar_top = ["base:", "  '*':", "    - common", "    - host", "    - site.{{ grains['site'] }}",
                  *(f"    - {name}" for name in FORMULAS[:6])]
    files["salt/common.sls"] = "include:\n" + "".join(f"  - {name}\n" for name in FORMULAS[:6])
    for role in ROLES:
        names = "".join(f"  - {name}\n" for name in pick.sample(FORMULAS[6:], 6))
        files[f"salt/roles/{role}.sls"] = f"include:\n{names}"
        state_top += [f"  'roles:{role}':", "    - match: grain", f"    - roles.{role}"]
        pillar_top += [f"  '{role}*':", *("  " + line for line in names.splitlines())]
    for number, name in enumerate(FORMULAS[6:]):
        target = f"G@site:{SITES[number % 6]} and G@rack:r{number + 1:02d} and not G@env:dev"
        state_top += [f"  '{target}':", f"    - {name}"]
    state_top += ["{% if grains['os_family'] == 'RedHat' and grains['env'] == 'prod' %}", "  'N@europe':",
                  f"    - {FORMULAS[-1]}", "{% endif %}"]
    files |= {"salt/top.sls": "\n".join(state_top) + "\n", "pillar/top.sls": "\n".join(pillar_top) + "\n"}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return len(files)


def formula(name: str, prints_id: bool) -> dict[str, str]:
    head = f"{{% from '{name}/map.jinja' import settings with context %}}\n"
    node = "{{ grains['id'] }}" if prints_id else "{{ grains['site'] }}"
    return {
        f"pillar/{name}.sls": f"{name}:\n  port: {{{{ 8443 if grains['env'] == 'prod' else 8080 }}}}\n"
                              f"  managed: {{{{ grains['virtual'] != 'physical' }}}}\n",
        f"salt/{name}/defaults.yaml": f"package: {name}\nport: 80\nmanaged: true\nplugins: [log, status]\n",
        f"salt/{name}/map.jinja": f"""{{% import_yaml '{name}/defaults.yaml' as settings %}}
{{% do settings.update(salt['grains.filter_by']({{'Debian': {{'user': 'www'}}, 'RedHat': {{'user': 'nobody'}}}})) %}}
{{% do settings.update(salt['pillar.get']('{name}', {{}})) %}}
""",
        f"salt/{name}/init.sls": head + """include:
  - .install
  - .config
{% if settings.managed %}
  - .service
{% endif %}
""",
        f"salt/{name}/install.sls": head + f"""{{% for plugin in settings.plugins %}}
{name}-{{{{ plugin }}}}:
  test.nop:
    - name: {{{{ settings.package ~ '-' ~ plugin | lower }}}}
{{% endfor %}}
""",
        f"salt/{name}/config.sls": head + f"""{name}-config:
  test.nop:
    - name: /etc/{name}.conf
    - user: {{{{ settings.user }}}}
    - context:
        node: {node}
        port: {{{{ settings.port }}}}
{{% for user, details in salt['pillar.get']('users', {{}}).items() %}}
{name}-{{{{ user }}}}:
  test.nop:
    - uid: {{{{ details.uid }}}}
{{% endfor %}}
""",
        f"salt/{name}/service.sls": f"include:\n  - .config\n\n{name}-service:\n  test.nop: []\n",
    }
