"""Skills for the tests. The World can hold each one, or make it fail, at named points."""

import json
import os
import time
from urllib.request import ProxyHandler, build_opener

from matins import Context, SkillError, Unchanged, skill

SHORT = os.environ.get("PROBE_TIMEOUT", "5s")


def post(path, **body):
    url = os.environ["WORLD_URL"] + path
    with build_opener(ProxyHandler({})).open(url, json.dumps(body).encode()) as response:
        return json.load(response)


def reach(point):
    match post("/reach", point=point):
        case "refuse":
            raise SkillError(f"refused at {point}")
        case "raise":
            raise ConnectionResetError(f"broke at {point}")
        case "hang":
            time.sleep(3600)


def act(ctx, text, honour_key=False):
    reach("before effect")
    done = post("/effect", key=ctx.idempotency_key, text=text, honour_key=honour_key)
    reach("after effect")
    return done


def read_back(ctx):
    reach("read back")
    return post("/find", key=ctx.idempotency_key)


@skill.read(timeout="60s")
def look(ctx: Context, at: str = "look") -> dict:
    """Look at the world."""
    ctx.log.info("looking", at=at)
    reach(at)
    return {"saw": at, "trace_id": ctx.trace_id}


@skill.write(idempotent=True, timeout="60s")
def resend(ctx: Context, text: str = "hello"):
    return act(ctx, text, honour_key=True)


@skill.write(timeout=SHORT)
def reconcile(ctx: Context, text: str = "hello"):
    return act(ctx, text)


@skill.write(timeout="60s")
def ask(ctx: Context, text: str = "hello"):
    return act(ctx, text)


@skill.write(key="topic:{topic}", timeout="60s")
def keyed(ctx: Context, topic: str, text: str = "hello"):
    return act(ctx, text)


@skill.write(key="topic:{topic}", timeout=SHORT)
def keyed_reconcile(ctx: Context, topic: str, text: str = "hello"):
    return act(ctx, text)


reconcile.reconcile(read_back)
keyed_reconcile.reconcile(read_back)


@skill.write
def already_so():
    return Unchanged("it was already so")


@skill.read
def forget(ctx: Context, key: str):
    ctx.forget(key)
