"""Writes a stopped master whose job cache holds many small jobs and one wide one. Prints the wide one's jid.

    python write_jobs.py FOLDER JOBS RETURNS      with Salt's Python, for its msgpack
"""

import datetime
import hashlib
import json
import sys
from pathlib import Path

import msgpack

CALLS = [("test.ping", []), ("pkg.version", ["nginx"]), ("cmd.run", ["uptime"]), ("service.status", ["sshd"])]
folder, jobs, returns = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
ids = [f"sim{number:05}" for number in range(returns)]


def write_job(age: int, user: str, target: str, minions: list[str]) -> str:
    jid = (datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=age)).strftime("%Y%m%d%H%M%S%f")
    digest, (fun, arg) = hashlib.sha256(jid.encode()).hexdigest(), CALLS[age % len(CALLS)]
    job = folder / "cache/jobs" / digest[:2] / digest[2:]
    job.mkdir(parents=True)
    (job / "jid").write_text(jid)
    (job / ".load.p").write_bytes(msgpack.packb(
        {"cmd": "publish", "jid": jid, "tgt": target, "tgt_type": "glob", "fun": fun, "arg": arg, "user": user}))
    (job / ".minions.p").write_bytes(msgpack.packb(minions))
    for name in minions:
        (job / name).mkdir()
        (job / name / "return.p").write_bytes(msgpack.packb({"return": "1.24.0-1", "retcode": 0, "success": True}))
    return jid


for name in ("conf", "pki/minions", "sock"):
    (folder / name).mkdir(parents=True)
for name in ids:
    (folder / "pki/minions" / name).touch()
(folder / "conf/master").write_text(json.dumps({
    "root_dir": str(folder), "pki_dir": "pki", "cachedir": "cache", "sock_dir": "sock", "log_file": "log",
    "pidfile": "pid", "interface": "127.0.0.1", "ret_port": 1, "enable_fqdns_grains": False,
    "runner_returns": False}))
for age in range(jobs, 1, -1):
    write_job(age, "oldest" if age == jobs else "root", ids[age % returns], [ids[age % returns]])
print(write_job(1, "root", "*", ids))
