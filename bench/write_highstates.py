"""Adds scheduled highstates of 100 states to a stopped master's job cache, as Salt stores them.

    python write_highstates.py FOLDER RUNS      with Salt's Python, for its msgpack

Each minion gets RUNS, an hour apart. Every tenth has drifted, and every fiftieth fails.
"""

import datetime
import hashlib
import json
import sys
from pathlib import Path

import msgpack

STATES = 100
folder, runs = Path(sys.argv[1]), int(sys.argv[2])
settings = json.loads((folder / "conf/master").read_text())
ids = sorted(path.name for path in (folder / settings["pki_dir"] / "minions").iterdir())


def highstate(first_result: bool | None) -> dict[str, dict[str, object]]:
    states = {}
    for number in range(STATES):
        name, result = f"/etc/app/conf.d/part{number}.conf", first_result if number == 0 else True
        states[f"file_|-config-{number}_|-{name}_|-managed"] = {
            "changes": {} if result else {"diff": "--- \n+++ \n@@ -1 +1 @@\n-old\n+new\n"},
            "comment": f"File {name} is in the correct state", "name": name, "result": result,
            "__sls__": f"app.part{number // 10}", "__run_num__": number, "start_time": "03:04:05.123456",
            "duration": 12.345, "__id__": f"config-{number}"}
    return states


returns = {result: highstate(result) for result in (True, False, None)}
now = datetime.datetime.now(datetime.timezone.utc)
for number, name in enumerate(ids):
    result = False if number % 50 == 1 else None if number % 10 == 0 else True
    stored = {"return": returns[result], "retcode": 2 if result is False else 0, "success": True}
    packed = msgpack.packb(stored)
    for run in range(runs):
        jid = (now - datetime.timedelta(hours=run, seconds=60, microseconds=number)).strftime("%Y%m%d%H%M%S%f")
        digest = hashlib.sha256(jid.encode()).hexdigest()
        job = folder / settings["cachedir"] / "jobs" / digest[:2] / digest[2:]
        (job / name).mkdir(parents=True)
        (job / "jid").write_text(jid)
        (job / name / "return.p").write_bytes(packed)
        (job / ".load.p").write_bytes(msgpack.packb({
            "cmd": "_return", "id": name, "jid": jid, "fun": "state.apply", "schedule": "highstate",
            "fun_args": [{"test": True}] if result is None else [], "tgt": name, "tgt_type": "glob", **stored}))
