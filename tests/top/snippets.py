"""The Jinja of generated trees. Each tag that prints nothing has a line of its own, so any whitespace setting works.

`<if>` stands for a condition, `<sls>` for the name of an SLS that exists, and `<pad>` for the list's indentation.
"""

GRAIN_CONDITIONS = """\
grains['os_family'] == 'Debian'
grains.os in ['Ubuntu', 'Rocky']
'db' in grains.get('roles', [])
grains.get('rack') == 'r1'
grains.rack is defined
grains['rack'] | default('r2') == 'r2'
grains.id.startswith('web')
grains['id'].split('.')[1] == 'ams'
opts.id.endswith('.osl.example')
opts['id'][:2] != 'db'
grains.osmajorrelease >= 12
grains.osrelease | float > 12
grains.osrelease.split('.')[0] | int is even
grains.num_cpus * 2 > 3 and not grains.canary
grains.roles | length > 1 or grains.env == 'staging'
grains.os.lower() != 'rocky'
grains.cloud.size == 'large'
grains.canary | to_bool
grains.host | regex_match('[a-z]+(1)')
grains.id | regex_search('(osl|cache)')
grains.roles | intersect(['db', 'cache'])
grains.cloud | traverse('zone', '') == 'ams-a'
saltenv == 'base' and grains.env == 'prod'
salt['grains.get']('cloud:size') == 'small'
salt['grains.get']('rack', 'none') != 'r2'
salt.grains.get('canary', False)
salt['grains.filter_by']({'Debian': True, 'RedHat': False})
salt['match.grain']('roles:web')""".splitlines()

PILLAR_CONDITIONS = """\
pillar.get('tier') == 'gold'
pillar.tier is defined and pillar.tier != 'tin'
'users' in pillar
pillar.get('features', {}).get('tls')
salt['pillar.get']('features:backup', False)
salt['pillar.get']('app:port', 80) > 1024
'blue' in salt['pillar.get']('app:tags', [])
salt['pillar.get']('app:tags', []) | length > 2
salt.pillar.get('deep:er:level', 0) == 2""".splitlines()

# On the master, releases disagree on whose id these test. So only state files use them.
MINION_CONDITIONS = """\
salt['match.glob']('web*')
salt['match.glob']('*.ams.*')
salt['match.compound']('G@env:prod and not db*')
salt['match.compound']('I@tier:silver or cache*')""".splitlines()

# Items of a list of names, in any tree.
ITEMS = """\
{% if <if> %}
<pad>- <sls>
{% endif %}

{% if <if> %}
<pad>- <sls>
{% elif <if> %}
<pad>- <sls>
{% else %}
<pad>- <sls>
{% endif %}

<pad>- {{ '<sls>' if <if> else '<sls>' }}

{% for role in grains.roles | sort %}
<pad>- roles.{{ role }}
{% endfor %}

{% for role in salt['grains.get']('roles', []) if role != 'web' %}
<pad>- {{ 'roles.%s' % role }}
{% else %}
<pad>- <sls>
{% endfor %}

<pad>- os.{{ grains.os_family | lower }}

<pad>- {{ 'site.{}'.format(opts.id.split('.')[1]) }}

<pad>- {{ ['roles', grains.host | regex_replace('[0-9]+$', '')] | join('.') }}

<pad>- {{ salt['grains.filter_by']({'Ubuntu': '<sls>', 'R*': '<sls>', 'default': '<sls>'}, grain='os') }}

{% set wanted = ['<sls>'] %}
{% if <if> %}
{% do wanted.append('<sls>') %}
{% endif %}
{% for role in grains.roles %}
{% do wanted.append('roles.' ~ role) %}
{% endfor %}
{% for name in wanted | unique %}
<pad>- {{ name }}
{% endfor %}

{% set chosen = {'one': '<sls>'} %}
{% if <if> %}
{% do chosen.update({'one': '<sls>', 'two': '<sls>'}) %}
{% endif %}
{% for key, name in chosen.items() %}
<pad>- {{ name }}
{% endfor %}

{% set lost = '<sls>' %}
{% set kept = namespace(name='<sls>') %}
{% for role in grains.roles if <if> %}
{% set lost = 'roles.' ~ role %}
{% set kept.name = 'site.' ~ grains.site %}
{% endfor %}
<pad>- {{ lost }}
<pad>- {{ kept.name }}

{% macro pick(test, yes, no='<sls>') %}{{ yes if test else no }}{% endmacro %}
<pad>- {{ pick(<if>, '<sls>') }}

{% import 'lib/macros.jinja' as lib %}
<pad>- {{ lib.dotted('site', grains.site) }}

{% from 'lib/map.jinja' import settings with context %}
<pad>- {{ settings.sls }}

{% from 'lib/map.jinja' import settings as mapped %}
{% if mapped.limits.files > 1024 %}
<pad>- <sls>
{% endif %}

<pad>- {% include 'lib/name.jinja' %} # from another file

{% import_yaml 'lib/table.yaml' as table %}
{% for name in table.by_site.get(grains.site, []) %}
<pad>- {{ name }}
{% endfor %}

{% load_yaml as by_env %}
prod: [<sls>, <sls>]
staging:
  - os.{{ grains.os_family.lower() }}
{% endload %}
{% for name in by_env[grains.env] %}
<pad>- {{ name }}
{% endfor %}

{% set both = {'sls': {'first': '<sls>', 'second': '<sls>'}} %}
{% do salt['defaults.merge'](both, {'sls': {'second': '<sls>'}} if <if> else {}) %}
{% for name in both.sls.values() %}
<pad>- {{ name }}
{% endfor %}

{% set merged = salt['slsutil.merge']({'a': ['<sls>']}, {'a': ['<sls>']}, merge_lists=grains.canary) %}
{% for name in merged.a %}
<pad>- {{ name }}
{% endfor %}

{% set rows = [{'sls': '<sls>', 'site': 'ams'}, {'sls': '<sls>', 'site': 'osl'}] %}
{% for name in rows | selectattr('site', 'equalto', grains.site) | map(attribute='sls') %}
<pad>- {{ name }}
{% endfor %}

{# Not this one:
<pad>- absent
#}""".split("\n\n")

STATE_ITEMS = """\
{% for name in pillar.get('extra_states', []) %}
<pad>- {{ name }}
{% endfor %}

{% for name in salt['pillar.get']('extra_states', ['<sls>']) | difference(['ntp']) | sort %}
<pad>- {{ name }}
{% endfor %}

{% for feature, on in salt['pillar.get']('features', {}) | dictsort if on %}
<pad>- {{ {'tls': 'web.tls', 'backup': 'db.backup'}[feature] }}
{% endfor %}""".split("\n\n")

# These are valid only under the setting that they are named for.
TRIMMED_ITEM = "<pad>- {% if <if> %}\n<sls>{% else %}\n<sls>{% endif %} # on one line"
STRIPPED_ITEM = "   {% if <if> %}<pad>- <sls>{% endif %} # in line with the rest"

LIBRARY = {
    "lib/macros.jinja": "{% macro dotted(head, tail) -%}\n  {{ head }}.{{ tail }}\n{%- endmacro %}\n",
    "lib/name.jinja": "{{ '<sls>' if grains.num_cpus > 1 else '<sls>' }}",
    "lib/table.yaml": "defaults:\n  sls: <sls>\n  limits: {files: 1024, tasks: 64}\n"
                      "by_site:\n  ams: [<sls>, <sls>]\n  osl:\n    - <sls>\n",
    "lib/map.jinja": """\
{% import_yaml 'lib/table.yaml' as table %}
{% set settings = salt['grains.filter_by']({
    'common': table.defaults,
    'Debian': {'limits': {'files': 4096}},
    'RedHat': {'sls': '<sls>'},
}, merge=salt['pillar.get']('lookup', {}), base='common') %}
""",
}

# A pillar file takes at most one value for each key.
PILLAR_VALUES = {
    "tier": [" gold", " silver", " tin", " {{ 'gold' if <if> else 'tin' }}",
             " {{ pillar.get('tier', 'silver') }}",
             " {{ salt['grains.filter_by']({'prod': 'gold', 'staging': 'silver'}, grain='env') }}"],
    "features": ["\n  tls: true", "\n  tls: no\n  backup: yes", " {backup: False}",
                 "\n  tls: {{ grains.canary }}", "\n  backup: {{ true if <if> else false }}"],
    "extra_states": [" [motd]", "\n  - ntp\n  - db.client", " []", "\n  - site.{{ grains.site }}\n  - motd",
                     " {{ ['ntp', 'roles.' ~ grains.roles[0]] | json }}"],
    "app": ["\n  port: 80\n  tags: [blue]", "\n  port: 8080\n  flavour: mint", "\n  tags:\n    - red\n    - green",
            "\n  flavour: {{ flavour | default('plain') }}", "\n  port: {{ 8079 + grains.num_cpus }}",
            " {{ {'flavour': 'chili', 'tags': grains.roles} | yaml }}"],
    "users": ["\n  ada: {uid: 2001}", "\n  bo:\n    shell: zsh", " ~",
              "\n  ada: &user\n    shell: sh\n  bo:\n    <<: *user\n    uid: 2002",
              "\n{% for name in ['ada', 'bo'] %}\n  {{ name }}:\n    uid: {{ 2000 + loop.index }}\n{% endfor %}"],
    "lookup": ["\n  limits:\n    files: 512", "\n  sls: motd"],
    "origin": [" {{ sls }}", " '{{ saltenv }}:{{ tpldir }}'", " '{{ slspath }}'", " {{ opts.id }}"],
}
