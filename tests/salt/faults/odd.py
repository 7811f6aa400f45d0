"""An execution module for the lab, whose returns a console does not expect."""

import datetime

import salt.channel.client


def types() -> dict[object, object]:
    return {b"\xff": b"\x1b\x9b\xff", 7: 2**64 - 1, None: float("nan"), "date": datetime.datetime(2026, 1, 2)}


def surrogate() -> str:
    return "\ud800"


def many(count: int) -> dict[str, str]:
    return {str(number): "x" * 100 for number in range(count)}


def twice(**kwargs: object) -> str:
    load = {"cmd": "_return", "id": __opts__["id"], "jid": kwargs["__pub_jid"], "fun": "odd.twice",  # noqa: F821
            "return": "first", "retcode": 0}
    with salt.channel.client.ReqChannel.factory(__opts__) as channel:  # noqa: F821
        channel.send(load)
    return "second"
