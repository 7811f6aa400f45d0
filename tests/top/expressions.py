"""Random small Jinja expressions over the grains and pillar of `templates.py`."""

import re
from random import Random

# In a form, <kind> stands for an expression of that kind. A leading `? ` marks what an ordinary tree would not use.
# Iterators end in `list`, and Salt's set filters start with it: addresses and sets print differently at each run.
ATOMS = {
    "str": ["'web'", "'a.b-c'", "''", "' Ab c '", "'12'", "'2.5'", "grains.os", "grains['id']", "grains.osrelease",
            "pillar.tier", "grains.cloud.zone", "sls", "saltenv", "opts.id", "? \"it's\"", "? 'é<ß'"],
    "int": ["0", "1", "2", "7", "(-3)", "grains.num_cpus", "grains.osmajorrelease", "pillar.app.port"],
    "float": ["0.5", "2.0", "(-1.25)", "pillar.ratio", "? 1e20"],
    "bool": ["true", "False", "grains.canary", "pillar.app.tls"],
    "strs": ["grains.roles", "pillar.app.tags", "[]", "['b', 'A', 'a', 'b']", "grains.ipv4"],
    "ints": ["[3, 1, 2]", "grains.osrelease_info", "[0]"],
    "dict": ["grains.cloud", "pillar.app", "pillar.users", "{}", "{'port': 1, 'size': none}"],
    "other": ["none", "pillar.nothing", "(1, 'a')", "pillar.disks", "? grains.rack"],
    "small": ["0", "1", "2", "-1"],
    "key": ["'port'", "'size'", "'ada'", "'tags'", "'absent'"],
    "path": ["'app:port'", "'cloud:size'", "'roles'", "'users:ada:uid'", "'tier'", "'app:tags:0'", "'no:such'"],
    "sep": ["'.'", "'-'", "'b'", "', '"],
    "regex": [r"'(\d+)'", "'([a-z]+)(.)'", "'^(w|U)'", "'([.-])'", "? '(x*)'"],
}
FORMS = {
    "str": [
        "(<any> ~ <any>)", "(<str> + <str>)", "<str>.lower()", "<str>.upper()", "<str>.strip()", "<str>.rstrip(<sep>)",
        "<str>.replace(<sep>, <str>)", "<str>[<small>:]", "<str>[:<small>]", "<str>.split(<sep>)[<small>]",
        "<sep>.join(<strs>)", "(<strs> | join(<sep>))", "(<ints> | join)", "(<any> | string)", "(<str> | trim)",
        "(<str> | lower)", "(<str> | capitalize)", "(<str> | replace(<sep>, <sep>))", "('%s/%d' % (<any>, <int>))",
        "'{}:{}'.format(<any>, <any>)", "(<str> if <any> else <str>)", "(<str> or <str>)",
        "(<strs> | first | default(<str>))", "(<str> | default(<str>, true))", "(<str> | regex_replace(<regex>, '_'))",
        "? (<str> | title)", "? <str>.title()", "? (<str> * <small>)", "? <str>[::-1]", "? <str>.zfill(4)",
        "? ('%6.2f' % <float>)", "? '{:>6}'.format(<str>)", "? (<any> | yaml_dquote)", "? (<str> | yaml_encode)",
        "? (<any> | json)", "? (<any> | tojson)", "? (<any> | yaml)", "? (<strs> | max)",
    ],
    "int": [
        "(<int> + <int>)", "(<int> - <int>)", "(<int> * <small>)", "(<int> // <int>)", "(<int> % <int>)",
        "(<str> | int)", "(<float> | int)", "(<bool> | int)", "(<str> | length)", "(<strs> | length)",
        "(<dict> | length)", "(<ints> | sum)", "(<int> | abs)", "<str>.find(<sep>)", "<str>.count(<sep>)",
        "<ints>[<small>]", "([<int>, <int>] | max)", "? (<int> ** 2)", "? (-<int>)", "? (<bool> + <int>)",
    ],
    "float": [
        "(<int> / <int>)", "(<float> + <int>)", "(<float> * 0.5)", "(<str> | float)", "(<int> | float)",
        "? (<float> | round(1))", "? (<float> | round)", "? (<float> // <int>)", "? (<float> % <float>)",
    ],
    "bool": [
        "(<any> == <any>)", "(<str> != <str>)", "(<int> < <int>)", "(<float> >= <int>)", "(<str> <= <str>)",
        "(<ints> > <ints>)", "(<str> in <strs>)", "(<sep> in <str>)", "(<key> not in <dict>)", "(not <any>)",
        "(<bool> and <bool>)", "(<bool> or <bool>)", "<str>.startswith(<str>)", "<str>.endswith((<sep>, <str>))",
        "<str>.isdigit()", "(<dict>[<key>] is defined)", "(<any> is string)", "(<any> is mapping)", "(<any> is none)",
        "(<any> is number)", "(<any> is iterable)", "(<any> is list)", "(<int> is even)", "(<str> | to_bool)",
        "(<int> | to_bool)", "? (<any> is sequence)", "? (<int> < <int> <= <int>)", "? (<str> is match(<regex>))",
    ],
    "strs": [
        "[<str>, <str>]", "(<strs> + <strs>)", "<str>.split(<sep>)", "<str>.split()", "<str>.rsplit(<sep>, 1)",
        "<strs>[<small>:]", "(<strs> | sort)", "(<strs> | list | unique)", "(<strs> | reverse | list)",
        "(<dict>.keys() | list)", "(<dict> | sort)", "(<strs> | map('upper') | list)", "(<strs> | select | list)",
        "(<ints> | map('string') | list)", "(<strs> | reject('equalto', <str>) | list)",
        "(<strs> | list | union(<strs>))", "(<strs> | list | intersect(<strs>))",
        "(<strs> | list | difference(<strs>))", "? (<str> | list)",
    ],
    "ints": [
        "[<int>, <int>]", "(<ints> + <ints>)", "(range(<small>, 4) | list)", "(<ints> | sort(reverse=true))",
        "(<strs> | map('int') | list)", "(<strs> | map('length') | list)", "(<ints> | select('odd') | list)",
        "? (<ints> * <small>)", "? <ints>[<small>::-1]",
    ],
    "dict": [
        "{<key>: <any>}", "{'a': <dict>, <key>: <any>}", "dict(<dict>, port=<int>)", "<dict>.copy()",
        "salt['slsutil.merge'](<dict>, <dict>)", "salt['defaults.merge'](<dict>, <dict>, in_place=false)",
        "? salt['slsutil.merge'](<dict>, <dict>, merge_lists=true)",
    ],
    "other": [
        "<dict>.get(<key>)", "<dict>.get(<key>, <any>)", "(<dict>[<key>] | default(<any>))", "(<any> and <any>)",
        "(<any> or <any>)", "(<any>, <any>)", "(<dict> | dictsort)", "(<dict>.items() | list)",
        "(<dict>.values() | list)", "(<dict> | traverse(<key>, <any>))", "salt['pillar.get'](<path>, <any>)",
        "salt['grains.get'](<path>, <any>)", "(<str> | regex_search(<regex>))", "(<str> | regex_match(<regex>))",
        "salt['grains.filter_by']({'Debian': <any>, 'default': <any>}, <path>)",
    ],
}


def expression(rng: Random) -> tuple[str, bool]:
    """A template that prints one expression, and whether it is both well typed and made of common forms."""
    common = True
    sloppiness = 0.3 if rng.random() < 0.25 else 0.0

    def grow(kind: str, depth: int) -> str:
        nonlocal common
        if kind == "any":
            kind = rng.choice(list(FORMS))
        elif kind in FORMS and rng.random() < sloppiness:
            kind, common = rng.choice([other for other in FORMS if other != kind]), False
        form = rng.choice(FORMS[kind] if kind in FORMS and depth > 0 else ATOMS[kind])
        common &= not form.startswith("? ")
        return re.sub(r"<(\w+)>", lambda slot: grow(slot[1], rng.randrange(depth)), form.removeprefix("? "))

    text = grow("any", rng.randint(1, 3))
    return f"{{{{ {text} }}}}", common
