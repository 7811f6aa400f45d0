"""Prints, as JSON, Jinja templates and what real Salt renders from each.

    python templates.py SEED COUNT

Run it with the Python of a Salt installation. The cases are the lines of `templates.txt`, where ⏎ is a line break and
a leading `? ` marks a case as not common, and then COUNT random expressions. Each is rendered as the SLS `app`, in
`app/init.sls` of `base`, on a minion whose id is the grain `id`. The output is null if Salt raised.
"""

import argparse
import copy
import json
import logging
import tempfile
from pathlib import Path
from random import Random

import expressions
import oracle
import salt.config
import salt.exceptions
import salt.state
import salt.template

GRAINS = {
    "id": "web-01.ams.example", "host": "web-01", "kernel": "Linux", "os": "Ubuntu", "os_family": "Debian",
    "osrelease": "22.04", "osmajorrelease": 22, "osrelease_info": [22, 4], "num_cpus": 4, "mem_total": 7950,
    "roles": ["web", "db"], "ipv4": ["127.0.0.1", "192.0.2.11"], "canary": False,
    "cloud": {"zone": "ams-a", "size": "small"},
}
PILLAR = {
    "tier": "gold", "ratio": 0.75, "nothing": None,
    "app": {"port": 8080, "tls": True, "tags": ["red", "blue"], "limits": {"files": 4096}},
    "users": {"bo": {"uid": 2002, "shell": "zsh"}, "ada": {"uid": 2001}},
    "disks": [{"name": "sda", "size": 100, "mount": "/"}, {"name": "sdb", "size": 20}],
}
FILES = {
    "app/data.json": '{"a": [1, 2.5], "b": null}\n',
    "app/defaults.yaml": "port: 80\nenabled: yes\nsystem: {{ grains.os }}\nnames: [a, b]\n"
                         "limits:\n  tasks: 64\n  files: 1024\n",
    "app/map.jinja": """\
{% import_yaml 'app/defaults.yaml' as defaults %}
{% set family = salt['grains.filter_by']({'Debian': {'package': 'app-server'}, 'RedHat': {'package': 'appd'}}) %}
{% do defaults.update(family) %}
{% set app = salt['pillar.get']('app', default=defaults, merge=True) %}
""",
    "lib/layout.jinja": "<{% block body %}parent{% endblock %}>\n",
    "lib/macros.jinja": "{% set port = 443 %}{% set _hidden = 1 %}{% set shared = [] %}text\n"
                        "{% macro dotted(head, tail) -%}\n  {{ head }}.{{ tail }}\n{%- endmacro %}\n",
    "lib/sees.jinja": "{% set seen = outer is defined %}{% set system = grains.os %}\n",
    "lib/text.jinja": "{% set inner = 1 %}outer is {{ outer | default('unset') }}\n",
    "lib/where.jinja": "{% set here = [sls, slspath, tpldir, tplfile, tpldot] %}\n",
}


class Renderer:
    def __init__(self, folder: Path) -> None:
        root = folder / "root"
        self.sls = root / "app/init.sls"
        for path, text in FILES.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        options = {"id": GRAINS["id"], "file_client": "local", "file_roots": {"base": [str(root)]},
                   "pillar_roots": {"base": []}}
        opts = oracle.load(salt.config.minion_config, folder / "minion", options)
        opts["grains"] = copy.deepcopy(GRAINS)
        self.state = salt.state.HighState(opts, initial_pillar=copy.deepcopy(PILLAR)).state

    def reset(self) -> None:
        """Undoes what a template did to grains and pillar. New loaders would take a hundred times as long."""
        for loader in (self.state.functions, getattr(self.state.rend, "_dict", self.state.rend)):
            for name, fresh in (("grains", GRAINS), ("pillar", PILLAR)):
                for data in (loader.pack[f"__{name}__"], loader.opts[name]):
                    data.update(copy.deepcopy(fresh))
                    for key in set(data) - set(fresh):
                        del data[key]

    def render(self, template: str) -> str | None:
        self.reset()
        self.sls.write_text(template, encoding="utf-8")
        try:
            return salt.template.compile_template(str(self.sls), self.state.rend, "jinja", [], [], "base", "app").read()
        except salt.exceptions.SaltRenderError:
            return None


def fixed_cases() -> list[tuple[str, bool]]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return [(line.removeprefix("? ").replace("⏎", "\n"), not line.startswith("? ")) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    rng = Random(args.seed)
    templates = fixed_cases() + [expressions.expression(rng) for _ in range(args.count)]
    with tempfile.TemporaryDirectory() as folder:
        renderer = Renderer(Path(folder))
        cases = [{"template": text, "output": renderer.render(text), "common": common} for text, common in templates]
    print(json.dumps({"grains": GRAINS, "pillar": PILLAR, "files": FILES, "cases": cases}, indent=1))


if __name__ == "__main__":
    main()
