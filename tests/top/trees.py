"""Writes seeded state and pillar trees, each with a fleet and with what real Salt makes of them.

    python trees.py DIR SEED COUNT

Run it with the Python of a Salt installation. Each of DIR/0, DIR/1, ... holds the roots, `master`, `fleet.json` and
`expected.json`, which is the answer of `oracle.py --explain`. A case depends on the seed and its number alone.
"""

import argparse
import json
import re
from pathlib import Path
from random import Random

import fleets
import oracle
import snippets
from fleets import Json

# Every environment has the names that Jinja can compute.
COMPUTED = ["roles.web", "roles.db", "roles.cache", "os.debian", "os.redhat", "site.ams", "site.osl"]
STATES = ["common", "common.users", "common.ssh", "web", "web.tls", "web.hosts", "web.hosts.shop", "db", "db.client",
          "db.backup", "u", "u.x", "u.y.z", "motd", "ntp", *COMPUTED]
STATE_GLOBS = ["u.*", "common.*", "web.h*", "roles.[cd]*", "os.??????", "db*"]
# Reached under two names. Their state ids hold the name, or Salt would report a conflict.
SPELLINGS = ["tools.vim", "tools/vim", "tools.git", "tools/git", "tools.git.init"]
PILLARS = ["common", "app", "app.tuning", "app.extra", "tuning", "team.ops", "team.dev", *COMPUTED]
PILLAR_GLOBS = ["team.*", "app.*", "site.a*"]
MISTAKES = [
    *(f"{tree} {mistake}" for tree in ("state", "pillar") for mistake in (
        "missing", "missing include", "missing environment", "undefined", "undefined in file", "duplicate",
        "no list", "string", "bad type", "glued match", "unknown group", "bad compound")),
    "state empty glob", "state dotted file", "state init", "state subfilter", "state old variable",
    "pillar excuse", "pillar top glob", "pillar missing top",
]


class Tree:
    """What the state tree and the pillar tree of a case share."""

    kind: str
    names: list[str]
    globs: list[str]
    conditions: list[str]
    jinja_items: list[str]

    def __init__(self, rng: Random, fleet: Json, options: Json, envs: list[str], mistake: str) -> None:
        self.rng, self.fleet, self.options, self.envs = rng, fleet, options, envs
        self.mistake = mistake.removeprefix(f"{self.kind} ") if mistake.startswith(self.kind) else ""
        self.jinja = rng.choice([0.0, 0.3, 0.3, 0.6])
        self.roots = {env: [f"{self.kind}-{env}"] + [f"{self.kind}-{env}-2"] * self.chance(0.3) for env in envs}
        self.files: dict[str, str] = {}
        self.taken: set[str] = set()

    def chance(self, odds: float) -> bool:
        return self.rng.random() < odds

    def fill(self, text: str, pad: str = "") -> str:
        text = re.sub("<if>", lambda _: self.rng.choice(self.conditions), text)
        return re.sub("<sls>", lambda _: self.rng.choice(self.names), text).replace("<pad>", pad)

    def whitespace(self, top: bool) -> Json:
        return self.options.get("jinja_env" if top else "jinja_sls_env", {})

    def add(self, root: str, path: str, lines: list[str], top: bool = False) -> None:
        text = "\n".join(lines) + "\n" * self.chance(0.95)
        # With trim_blocks, a dash would join the lines on both sides of the tag.
        if not self.whitespace(top).get("trim_blocks") and "load_yaml" not in text and self.chance(0.4):
            text = text.replace("\n{% ", "\n{%- ")
        self.files[f"{root}/{path}"] = text.replace("\n", "\r\n") if self.chance(0.08) else text

    def items(self, pad: str, top: bool) -> list[str]:
        """A list that is never empty."""
        lines = [f"{pad}- {self.name(top)}" for _ in range(self.rng.choice([1, 1, 2, 3] if top else [1, 1, 2]))]
        if self.chance(self.jinja):
            whitespace = self.whitespace(top)
            choices = self.jinja_items + [snippets.TRIMMED_ITEM] * 6 * whitespace.get("trim_blocks", False)
            choices += [snippets.STRIPPED_ITEM] * 6 * whitespace.get("lstrip_blocks", False)
            lines.insert(self.rng.randint(0, len(lines)), self.fill(self.rng.choice(choices), pad))
        return lines

    def name(self, top: bool) -> str:
        return self.rng.choice(self.globs if self.chance(0.12) else self.names)

    def entry(self, target: str, kind: str | None) -> list[str]:
        items = self.items("    ", top=True)
        if self.chance(0.25 if self.kind == "pillar" else 0.04):
            items.append(f"    - order: {self.rng.choice([-1, 1, 2, 10])}")
        if self.chance(0.15 if self.kind == "pillar" else 0.03):
            items += ["    - ignore_missing: True"] + ["    - optional"] * (self.kind == "pillar")
        if kind:
            items.insert(0 if self.chance(0.7) else len(items), f"    - match: {kind}")
        lines = [f"  '{target}':", *items]
        if target != "*" and self.chance(self.jinja / 2):
            return [self.fill("{% if <if> %}"), *lines, "{% endif %}"]
        return lines

    def section(self, env: str, home: str, count: int) -> list[str]:
        """The entries for `env` in a top file of the environment `home`."""
        # Which of two pillar tops has the last word on a target is a matter of chance.
        everyone = "*" if self.kind == "state" or home == "base" else "*.example"
        targets: dict[str, str | None] = {everyone: None}
        for _ in range(count):
            target, kind = fleets.target(self.rng, self.fleet, self.kind == "pillar")
            if target not in self.taken:
                targets[target] = kind
        if self.kind == "pillar":
            self.taken.update(targets)
        if len(targets) > 1 and self.chance(0.25):
            del targets[everyone]
        lines = ["{{ saltenv }}:" if env == home and self.chance(self.jinja / 2) else f"{env}:"]
        lines += [f"  'db?*': &{env}_shared", f"    - {self.name(True)}"] if (anchor := self.chance(0.15)) else []
        for target, kind in targets.items():
            lines += self.entry(target, kind)
        if anchor:
            lines.append(f"  'cache?*': *{env}_shared")
        if self.chance(self.jinja / 2):
            lines += ["{% for role in ['web', 'db', 'cache'] %}", "  'G@kernel:Linux and G@roles:{{ role }}':",
                      "    - roles.{{ role }}", "{% endfor %}"]
        if self.chance(self.jinja / 3):
            lines += ["  '{{ grains.id }} or absent':", f"    - {self.name(True)}"]
        return lines + [f"  'absent*': [{self.rng.choice(self.names)}]"]  # so that the section is never empty

    def wrong_entry(self) -> list[str]:
        """What the mistake adds to base's section of base's top."""
        some, name = f"  '{self.rng.choice(fleets.ROLES)}[0-9]*':", self.rng.choice(self.names)
        unknown = self.rng.choice(["'N@nowhere':", "'not N@nowhere':", "nowhere:\n    - match: nodegroup"])
        broken = self.rng.choice(["web* db*", "and web*", "( web* or db*", "web* or"])
        return {
            "missing": [some, f"    - {name}", "    - absent"],
            "missing include": [some, "    - broken.include"],
            "missing environment": ["nowhere:", some, f"    - {name}"],
            "undefined": ["{% if grains['rack'] == 'r1' %}", some, f"    - {name}", "{% endif %}"],
            "undefined in file": ["  '?*':", "    - broken.rack"],
            "duplicate": ["{% if grains.rack is defined %}", some, f"    - {name}", "{% endif %}",
                          some, "    - common"],
            "no list": [some],
            "string": [f"{some} {name}"],
            "bad type": [some, "    - match: grains", f"    - {name}"],
            "glued match": [some, "    - match:grain", f"    - {name}"],
            "unknown group": [f"  {unknown}", f"    - {name}"],
            "bad compound": [f"  '{broken}':", f"    - {name}"],
            "empty glob": [some, f"    - {self.rng.choice(['u/*', 'motd.*'])}"],
            "dotted file": [some, "    - broken.v1.2"],
            "init": [some, "    - broken.init"],
            "subfilter": [some, "    - subfilter:", "        '*':", f"          - {name}"],
            "old variable": ["{{ env }}:", some, f"    - {name}"],
            "excuse": [some, "    - absent", "  'nobody':", "    - ignore_missing: True", "    - absent"],
        }.get(self.mistake, [])

    def top(self, home: str, envs: list[str], includes: list[str]) -> None:
        lines = ["include:", *(f"  - {name}" for name in includes)] if includes else []
        for env in envs:
            lines += self.section(env, home, self.rng.randint(3, 6) if env == "base" else self.rng.randint(1, 3))
            lines += self.wrong_entry() if env == home == "base" else []
        first, *later = self.roots[home]
        if later and self.chance(0.5):  # hidden by the first
            self.add(later[0], "top.sls", [f"{home}:", "  '*':", "    - absent"], top=True)
        elif later and self.chance(0.5):
            first = later[0]
        self.add(first, "top.sls", lines, top=True)

    def included_top(self, home: str, name: str, more: list[str]) -> None:
        self.add(self.roots[home][0], f"tops/{name}.sls", [*more, *self.section(home, home, 1)], top=True)

    def places(self, env: str, name: str) -> list[tuple[str, str]]:
        """Roots and paths for a name: sometimes two, of which one hides the other."""
        stem = name.replace(".", "/")
        parent = any(other.startswith(f"{name}.") for other in self.names)
        paths = [f"{stem}/init.sls", f"{stem}.sls"]
        path = paths[0 if self.chance(0.85 if parent else 0.15) else 1]
        places = [(self.rng.choice(self.roots[env]), path)]
        if self.chance(0.15):
            places.append((self.rng.choice(self.roots[env]), self.rng.choice(paths)))
        return places

    def relatives(self, name: str, path: str) -> list[str]:
        """The relative names by which this file can include others."""
        folder = path.split("/")[:-1]
        found = []
        for up in range(len(folder) + 1):
            prefix = "".join(f"{part}." for part in folder[: len(folder) - up])
            below = [other for other in self.names if other.startswith(prefix) and other != name]
            found += ["." * (up + 1) + other.removeprefix(prefix) for other in below if prefix or self.chance(0.1)]
        return found

    def shared_files(self) -> None:
        for env in self.envs:
            for path, text in snippets.LIBRARY.items():
                self.files[f"{self.rng.choice(self.roots[env])}/{path}"] = self.fill(text)
        if self.mistake:
            root = self.roots["base"][0]
            self.add(root, "broken/include.sls", ["include:", "  - common", "  - absent"])
            self.add(root, "broken/rack.sls", ["rack_{{ grains.rack }}: test.nop"])
            self.add(root, "broken/v1.2.sls", ["dotted: test.nop"])
            self.add(root, "broken/init.sls", ["include:", "  - .near"])
            self.add(root, "broken/near.sls", ["near: test.nop"])


class States(Tree):
    kind, names, globs = "state", STATES, STATE_GLOBS
    conditions = snippets.GRAIN_CONDITIONS + snippets.PILLAR_CONDITIONS * 2 + snippets.MINION_CONDITIONS * 2
    jinja_items = snippets.ITEMS + snippets.STATE_ITEMS * 2

    def name(self, top: bool) -> str:
        return self.rng.choice(SPELLINGS) if self.chance(0.08) else super().name(top)

    def sls(self, env: str, name: str, root: str, path: str) -> None:
        lines = []
        if self.chance(0.3):
            lines = ["include:", *self.items("  ", top=False)]
            if (relatives := self.relatives(name, path)) and self.chance(0.6):
                lines.append(f"  - {self.rng.choice(relatives)}")
            if len(self.envs) > 1 and self.chance(0.35):
                lines.append(f"  - {self.rng.choice(self.envs)}: {self.rng.choice(self.names)}")
            if path.startswith("common/") and self.chance(self.jinja * 2):
                own = ["{{ slspath }}", "{{ tpldir | replace('/', '.') }}", "{{ sls.split('.')[0] }}", "{{ tpldot }}"]
                lines.append(f"  - {self.rng.choice(own[2:3] if path.count('/') > 1 else own)}.ssh")
        if not lines or self.chance(0.8):
            identity = f"{root}/{path}".removesuffix(".sls")
            lines += self.rng.choice([[f"{identity}:", "  test.nop"], [f"{identity}:", "  test.nop: []"]])
        self.add(root, path, lines)

    def build(self) -> None:
        self.shared_files()
        same = self.options.get("top_file_merging_strategy") == "same"
        fallback = self.options.get("default_top", "base")
        for env in self.envs:
            for name in self.names:
                for root, path in self.places(env, name):
                    self.sls(env, name, root, path)
            for path in ("tools/vim.sls", "tools/git/init.sls"):
                self.add(self.roots[env][0], path, [f"{env}-{{{{ sls }}}}: test.nop"])
            if env not in ("base", fallback, self.options.get("state_top_saltenv")) and self.chance(0.35):
                continue
            # Under `same`, Salt logs an error for an environment that no top mentions.
            odds = 1 if same and env == fallback else 0.5
            sections = [other for other in self.envs if other == env or self.chance(odds)]
            self.rng.shuffle(sections)
            includes = self.rng.choice([["tops.one"], ["tops.*"], ["tops.two", "tops.one"]]) * self.chance(0.25)
            self.top(env, sections, includes)
            if includes:
                self.included_top(env, "one", ["include:", "  - tops.two"] * self.chance(0.3))
                self.included_top(env, "two", [])


class Pillars(Tree):
    kind, names, globs = "pillar", PILLARS, PILLAR_GLOBS
    conditions = snippets.GRAIN_CONDITIONS + snippets.PILLAR_CONDITIONS[:3]
    jinja_items = snippets.ITEMS

    def name(self, top: bool) -> str:
        return self.rng.choice(["team/ops", "app/extra"]) if top and self.chance(0.06) else super().name(top)

    def sls(self, name: str, root: str, path: str, prefix: str) -> None:
        lines = []
        if self.chance(0.2):
            lines = ["include:", *self.items("  ", top=False)]
        if path == "app/init.sls" and self.chance(0.6):
            lines = (lines or ["include:"]) + [f"  - {self.rng.choice(['.tuning', '.extra', '..common'])}"]
        if self.chance(0.25):
            lines = (lines or ["include:"]) + [f"  - parts.{self.rng.choice(['one', 'two'])}:"]
            key = [f"      key: {prefix}{self.rng.choice(['app', 'app', 'deep:er'])}"]
            defaults = ["      defaults:", f"        flavour: {self.rng.choice(fleets.FLAVOURS)}"]
            lines += self.rng.choice([key, defaults, key + defaults])
        for key in self.rng.sample(list(snippets.PILLAR_VALUES), self.rng.choice([0, 1, 2, 2, 3, 3])):
            lines.append(f"{prefix}{key}:{self.fill(self.rng.choice(snippets.PILLAR_VALUES[key]))}")
        self.add(root, path, lines or [f"# {name} is empty"])

    def build(self) -> None:
        self.shared_files()
        # Several tops are read in an order of chance, so then each environment keeps to keys of its own.
        several = len(self.envs) > 1 and self.chance(0.5)
        for env in self.envs:
            prefix = f"{env}_" if several and env != "base" else ""
            for name in self.names:
                for root, path in self.places(env, name):
                    self.sls(name, root, path, prefix)
            for level, name in enumerate(["one", "two"], 1):
                lines = [f"{prefix}level: {level}", prefix + "flavour: {{ flavour | default('plain') }}"]
                self.add(self.roots[env][0], f"parts/{name}.sls", lines)
        includes = ["tops.one"] * self.chance(0.25)
        includes += {"top glob": ["tops.*"], "missing top": ["tops.absent"]}.get(self.mistake, [])
        self.top("base", ["base"] if several else self.rng.sample(self.envs, len(self.envs)), includes)
        if includes:
            self.included_top("base", "one", [])
        for env in self.envs[1:] * several:
            self.top(env, [env], [])


def master_options(rng: Random, envs: list[str]) -> Json:
    options: Json = {}

    def maybe(odds: float, key: str, *values: object) -> None:
        if rng.random() < odds:
            options[key] = rng.choice(values)

    several = len(envs) > 1
    maybe(0.7 if several else 0.1, "top_file_merging_strategy", "merge", "same", "same", "merge_all", "merge_all")
    maybe(0.3 * several, "env_order", rng.sample(envs, len(envs)), rng.sample(envs, max(1, len(envs) - 1)))
    maybe(0.25 * several, "default_top", *envs)
    maybe(0.15 * several, "state_top_saltenv", *envs)
    maybe(0.3, "pillar_merge_lists", True)
    maybe(0.3, "pillar_includes_override_sls", True)
    maybe(0.3, "pillar_source_merging_strategy", "smart", "recurse", "overwrite", "overwrite", "none")
    for key in ("jinja_env", "jinja_sls_env"):
        maybe(0.2, key, {"trim_blocks": True}, {"lstrip_blocks": True}, {"trim_blocks": True, "lstrip_blocks": True})
    return options


def write_case(folder: Path, rng: Random) -> None:
    fleet = fleets.fleet(rng)
    envs = rng.choice([["base"], ["base"], ["base", "dev"], ["base", "qa", "dev"]])
    options = master_options(rng, envs)
    mistake = rng.choice(MISTAKES) if rng.random() < 0.25 else ""
    states = States(rng, fleet, options, envs, mistake)
    pillars = Pillars(rng, fleet, options, ["base", "dev"] if rng.random() < 0.3 else ["base"], mistake)
    master = {"nodegroups": fleet["nodegroups"], **options}
    folder.mkdir(parents=True)
    for key, tree in (("file_roots", states), ("pillar_roots", pillars)):
        tree.build()
        master[key] = {env: [str(folder / root) for root in roots] for env, roots in tree.roots.items()}
        for roots in tree.roots.values():
            for root in roots:
                (folder / root).mkdir()
        for path, text in tree.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text.encode())
    expected = oracle.answers(master, fleet, explain=True)
    for name, data in (("master", master), ("fleet.json", fleet), ("expected.json", expected)):
        (folder / name).write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    for number in range(args.count):
        write_case(args.folder / str(number), Random(f"{args.seed}/{number}"))


if __name__ == "__main__":
    main()
