"""Short ways to write an agent function."""

import textwrap

_HEADER = """\
import asyncio, json, os, sys, time
from concurrent.futures import ThreadPoolExecutor

from probes import ask, keyed, look, reach, reconcile, resend

from matins import Context, Report, SkillError, skill

if "openai" in sys.modules:  # Only in the function's own host, which saves each test a second.
    client = sys.modules["openai"].OpenAI()


def say(text, **options):
    options = {"model": "default"} | options
    reply = client.chat.completions.create(messages=[{"role": "user", "content": text}], **options)
    return reply.choices[0].message.content


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))

"""


def write_function(site, body, above="", definition="def"):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    text = f"{_HEADER}{textwrap.dedent(above)}\n@skill.agent\n{definition} own(ctx):\n{body}\n"
    site.write("skills/own.py", text)


def function_job(site, body, agent=None, above="", definition="def", **fields):
    """The job `job`, whose agent is a function with this body, on a model that echoes."""
    write_function(site, body, above, definition)
    site.model.script = echo
    site.job(agent={"function": "own"} | (agent or {}), **fields)


def echo(request):
    return f"re: {request.messages[-1]['content']}"


def prompts(site):
    return [request.messages[-1]["content"] for request in site.model.requests]
