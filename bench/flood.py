"""A stand-in master whose bus is far faster than a real one's. It replays frames and runs nothing.

    python flood.py FOLDER MINIONS RATE      with Salt's Python, for its msgpack and ZeroMQ

It prints "ready". Then each line of its input is "new" to announce a job for all minions, "returns" to send
that job's returns at RATE a second, or a number of whole jobs to send. It prints the seconds that each line took.
"""

import datetime
import json
import socket
import sys
import threading
import time
from pathlib import Path

import msgpack
import zmq

BURSTS_A_SECOND = 200
BLANK = "0" * 20


def frame(tag: str, data: dict[str, object]) -> bytes:
    data = {**data, "jid": BLANK, "fun": "pkg.version", "user": "root", "_stamp": "2026-01-02T03:04:05.000000"}
    return msgpack.packb({"head": {}, "body": f"salt/job/{BLANK}/{tag}\n\n".encode() + msgpack.packb(data)})


def echo(requests: zmq.Socket) -> None:
    """Answers the ping by which a client knows that the master takes requests."""
    while True:
        requests.send(msgpack.packb(msgpack.unpackb(requests.recv())["load"]))


class Flood:
    def __init__(self, ids: list[str], rate: int) -> None:
        self.announcement = frame("new", {"tgt": "*", "tgt_type": "glob", "arg": ["nginx"], "minions": ids})
        returns = [frame(f"ret/{name}", {"cmd": "_return", "id": name, "fun_args": ["nginx"], "success": True,
                                         "retcode": 0, "return": f"1.2{number % 3}.0-1"})
                   for number, name in enumerate(ids)]
        size = rate // BURSTS_A_SECOND
        self.bursts = [b"".join(returns[at:at + size]) for at in range(0, len(returns), size)]
        self.jid = b""

    def announce(self, bus: socket.socket) -> None:
        self.jid = datetime.datetime.now(datetime.timezone.utc).strftime("%Y%m%d%H%M%S%f").encode()
        bus.sendall(self.announcement.replace(BLANK.encode(), self.jid))

    def answer(self, bus: socket.socket, due: float) -> float:
        for burst in self.bursts:
            time.sleep(max(0, due - time.perf_counter()))
            bus.sendall(burst.replace(BLANK.encode(), self.jid))
            due += 1 / BURSTS_A_SECOND
        return due


def main() -> None:
    folder, ids = Path(sys.argv[1]), [f"sim{number:06}" for number in range(int(sys.argv[2]))]
    for name in ("conf", "pki/minions", "cache/jobs", "sock"):
        (folder / name).mkdir(parents=True)
    for name in ids:
        (folder / "pki/minions" / name).touch()
    requests = zmq.Context().socket(zmq.REP)
    (folder / "conf/master").write_text(json.dumps({
        "root_dir": str(folder), "pki_dir": "pki", "cachedir": "cache", "sock_dir": "sock",
        "interface": "127.0.0.1", "ret_port": requests.bind_to_random_port("tcp://127.0.0.1")}))
    threading.Thread(target=echo, args=(requests,), daemon=True).start()
    flood = Flood(ids, int(sys.argv[3]))
    listener = socket.create_server(str(folder / "sock/master_event_pub.ipc"), family=socket.AF_UNIX)
    print("ready", flush=True)

    bus, _ = listener.accept()
    for order in map(str.strip, sys.stdin):
        start = due = time.perf_counter()
        for _ in range(int(order) if order.isdigit() else 1):
            if order != "returns":
                flood.announce(bus)
            if order != "new":
                due = flood.answer(bus, due)
        print(time.perf_counter() - start, flush=True)


main()
