"""The floor: publish test.ping and count its returns, doing nothing else. Prints the seconds that took.

    python floor.py MASTER_FOLDER GLOB      with Salt's Python, for its msgpack and ZeroMQ
"""

import getpass
import json
import socket
import sys
import time
from pathlib import Path

import msgpack
import zmq

folder, target = Path(sys.argv[1]), sys.argv[2]
port, user = json.loads((folder / "conf/master").read_text())["ret_port"], getpass.getuser()
load = {"cmd": "publish", "tgt": target, "tgt_type": "glob", "fun": "test.ping", "arg": [], "ret": "", "jid": "",
        "user": user, "key": (folder / f"cache/.{user}_key").read_text()}
requests = zmq.Context().socket(zmq.REQ)
bus = socket.socket(socket.AF_UNIX)

start = time.perf_counter()
bus.connect(str(folder / "sock/master_event_pub.ipc"))
requests.connect(f"tcp://127.0.0.1:{port}")
requests.send(msgpack.packb({"enc": "clear", "version": 3, "load": load}))
reply = msgpack.unpackb(requests.recv())["load"]
tag, awaited, tail = f"salt/job/{reply['jid']}/ret/".encode(), len(reply["minions"]), b""
while awaited > 0:
    heard = tail + bus.recv(1 << 20)
    awaited -= heard.count(tag)
    tail = heard[1 - len(tag):]
print(time.perf_counter() - start)
