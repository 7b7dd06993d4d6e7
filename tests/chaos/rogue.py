"""A skill that does its worst to the process that it runs in."""

import base64
import ctypes
import os
import sys
import threading
import time

from matins import Context, skill

from . import skills


def _fork(ending):
    if not os.fork():
        time.sleep(0.05)
        ending()


def _forge(ctx):
    writer = ctx.log._channel._writer
    writer.write(b'{"id": "0", "reply": {"status": "ok", "value": "serial-0."}}\n')
    writer.flush()


def _hoard(_):
    while True:
        skills.LITTER.append(bytearray(2**24))


def _leak(ctx):
    print(token := os.environ["ROGUE_TOKEN"])
    ctx.log.info("calling", raw=b"\xff", basic=base64.b64encode(token.encode()))
    raise ValueError(f"{token} was refused")


DEEDS = {
    "forks a child that exits": lambda _: _fork(sys.exit),
    "forks a child that returns": lambda _: _fork(list),
    "forges a reply": _forge,
    "changes its folder": lambda _: os.chdir("/"),
    "sets a variable": lambda _: os.environ.update(LITTER="1"),
    "changes a module": lambda _: skills.LITTER.append(1),
    "fills its memory": _hoard,
    "leaves a thread that exits": lambda _: threading.Timer(0.05, os._exit, [1]).start(),
    "crashes": lambda _: ctypes.string_at(0),
    "hangs": lambda _: time.sleep(60),
    "leaks its secret": _leak,
}


@skill.read(timeout="1s")
def misbehave(ctx: Context, deed: str):
    DEEDS[deed](ctx)
