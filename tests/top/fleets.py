"""Random small fleets, and targets that tell their minions apart."""

from random import Random
from typing import Any

Json = dict[str, Any]
ROLES = ["web", "db", "cache"]
SITES = {"ams": "192.0.2", "osl": "198.51.100"}
SYSTEMS = [("Ubuntu", "Debian", "22.04"), ("Debian", "Debian", "12"), ("Rocky", "RedHat", "9.4")]
TIERS = ["gold", "silver", "tin"]
FLAVOURS = ["plain", "mint", "chili"]
GROUPS = ["front", "stores", "named", "nested"]
PREFIXES = {"glob": "", "pcre": "E@", "list": "L@", "grain": "G@", "grain_pcre": "P@", "ipcidr": "S@",
            "pillar": "I@", "pillar_pcre": "J@", "nodegroup": "N@"}


def fleet(rng: Random) -> Json:
    minions = {}
    for index, number in enumerate(rng.sample([1, 2, 3, 10, 11, 21], rng.randint(3, 5))):
        role, site = ROLES[index % 3], rng.choice(list(SITES))
        system, family, release = rng.choice(SYSTEMS)
        name = f"{role}{number}.{site}.example"
        grains = {
            "id": name, "host": f"{role}{number}", "kernel": "Linux", "os": system, "os_family": family,
            "osrelease": release, "osmajorrelease": int(float(release)), "site": site,
            "roles": [role, *(other for other in ROLES if other != role and rng.random() < 0.2)],
            "env": rng.choice(["prod", "staging"]), "num_cpus": rng.choice([1, 2, 8]),
            "ipv4": ["127.0.0.1", f"{SITES[site]}.{number}"], "canary": rng.random() < 0.4,
            "cloud": {"size": rng.choice(["small", "large"]), "zone": f"{site}-{rng.choice('ab')}"},
        }
        if index == 0 or (index > 1 and rng.random() < 0.7):  # always some with it, and some without
            grains["rack"] = rng.choice(["r1", "r2"])
        minions[name] = {"grains": grains}
    nodegroups = {
        "front": rng.choice(["web*", "G@roles:web", "web* or cache*"]),
        "stores": rng.choice(["G@roles:db or G@roles:cache", ["db*", "or", "G@os:Rocky"], "not web*"]),
        "named": rng.choice([rng.sample(list(minions), 2), "L@" + ",".join(rng.sample(list(minions), 2))]),
        "nested": rng.choice(["N@front and G@env:prod", "N@named or N@stores", "not N@front"]),
    }
    return {"nodegroups": nodegroups, "minions": minions}


def pattern(rng: Random, fleet: Json, kind: str) -> str:
    """A target of this match type, without spaces."""
    ids = list(fleet["minions"])
    grains = fleet["minions"][rng.choice(ids)]["grains"]
    role, tier = rng.choice(ROLES), rng.choice(TIERS)
    pillar = [f"tier:{tier}", f"app:flavour:{rng.choice(FLAVOURS)}", "features:tls:True", "features:backup:False",
              f"app:port:{rng.choice([80, 8080])}", "extra_states:motd", "app:tags:blue"]
    return rng.choice({
        "glob": [f"{role}*", f"*.{grains['site']}.*", grains["id"], f"{role}?.*", "*[12].*", "[!w]*", "WEB*"],
        "pcre": [f"{role}1", r"(web|db)\d+\.", r".*\.osl\.example$", r"^\w+\d\d\.", "ams"],
        "list": [",".join(rng.sample(ids, 2)), grains["id"], f"{grains['id']},absent", "web*"],
        "grain": [f"os:{grains['os']}", "os_family:debian", f"roles:{role}", f"env:{grains['env']}", "rack:*",
                  f"cloud:size:{grains['cloud']['size']}", "cloud:zone:*-a", "canary:True", "num_cpus:8", "rack:r1"],
        "grain_pcre": ["os:(Ubuntu|Rocky)", r"osrelease:\d+\.", "roles:(db|cache)", "cloud:zone:ams-.", "env:p"],
        "ipcidr": ["192.0.2.0/24", "198.51.100.0/29", grains["ipv4"][1]],
        "pillar": [*pillar, "tier:*l*", "users:ada", "users:bo:shell:zsh", "deep:er:level:2", "app:level:1"],
        "pillar_pcre": ["tier:(gold|tin)", r"app:port:\d{4}", "app:flavour:.*i$", "extra_states:n.p"],
        "pillar_exact": [*pillar, "tier:g*"],
        "nodegroup": GROUPS,
    }[kind])


def compound(rng: Random, fleet: Json, kinds: list[str]) -> str:
    def term() -> str:
        kind = rng.choice([kind for kind in kinds if kind in PREFIXES])
        return PREFIXES[kind] + pattern(rng, fleet, kind)

    a, b, c = term(), term(), term()
    if rng.random() < 0.15:  # these do not mean what they seem to
        return rng.choice([f"not (G@roles:{rng.choice(ROLES)})", pattern(rng, fleet, "grain"),
                           ",".join(list(fleet["minions"])[:2]), f"{a} or {b} and {c}", "(web* or db*)"])
    return rng.choice([a, a, a, f"not {a}", f"{a} and {b}", f"{a} or {b}", f"{a} and not {b}", f"{a} not {b}",
                       f"( {a} or {b} ) and not {c}", f"not ( {a} and {b} )", f"{a}  or  {b} or {c}"])


def target(rng: Random, fleet: Json, in_pillar: bool) -> tuple[str, str | None]:
    """A target, and the match type to write under it, if any."""
    kinds = [*PREFIXES, "grain", "glob", "pillar_exact"]
    if not in_pillar:
        kinds += ["pillar"] * 4
    elif rng.random() < 0.85:  # a pillar top has no pillar to match
        kinds = [kind for kind in kinds if not kind.startswith("pillar")]
    if rng.random() < 0.5:
        return compound(rng, fleet, kinds), rng.choice([None, None, "compound"])
    kind = rng.choice(kinds)
    text = pattern(rng, fleet, kind)
    return (text.replace(",", ", ") if kind == "list" and rng.random() < 0.5 else text), kind
