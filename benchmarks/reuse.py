"""A 1-minute monitor's day of three incidents, with `reuse` and without: `make bench-reuse`."""

import json
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from matins.logs import configure_logs
from matins.testing import Request, Sandbox, call, finish
from matins.testing.model import Reply

MINUTES = timedelta(days=1) // timedelta(minutes=1)
# A service's errors in a hundred requests, from one minute of the day up to another.
INCIDENTS = [
    ("search", 100, 187, 188),
    ("checkout", 12, 610, 625),
    ("checkout", 80, 625, 700),  # The same incident, getting worse.
    ("mail", 30, 1000, 1420),
]
SKILL = """
import json, random, time
from pathlib import Path
from matins import skill

@skill.read
def health() -> list[dict]:
    "Give each service's share of failed requests."
    errors = json.loads(Path("errors.json").read_text())
    noise = lambda: {"latency_ms": random.randint(20, 200), "checked_at": time.time()}
    names = ("checkout", "mail", "search")
    return [{"service": name, "error_percent": errors.get(name, 0), **noise()} for name in names]
"""
AGENT = {"goal": "Report each service with errors.", "skills": ["health"], "requires": ["health"]}
REUSE = {"for": "6h", "ignore": ["checked_at", "latency_ms"]}


def model(request: Request) -> Reply:
    if not request.turn:
        return call("health")
    findings = [
        {
            "subject": each["service"],
            "severity": "critical" if each["error_percent"] > 50 else "warning",
            "summary": f"{each['error_percent']}% of requests fail.",
        }
        for each in request.results("health")[0]
        if each["error_percent"]
    ]
    return finish("no-op", "Some requests fail." if findings else "All is well.", findings=findings)


def play(agent: dict[str, Any]) -> tuple[int, int, list[int]]:
    """The tokens, the conversations, and the minutes in which a message was sent."""
    tokens, conversations, told = 0, 0, []
    with tempfile.TemporaryDirectory() as name:
        job = json.dumps({"owner": "benchmark", "agent": agent})
        for path, text in (("jobs/monitor.yaml", job), ("skills/health.py", SKILL)):
            (file := Path(name, path)).parent.mkdir()
            file.write_text(text)
        with Sandbox(name) as sandbox:
            for minute in range(MINUTES):
                errors = {name: n for name, n, start, end in INCIDENTS if start <= minute < end}
                Path(name, "errors.json").write_text(json.dumps(errors))
                run = sandbox.run("monitor", model)
                tokens += sum(step.tokens for step in run.steps)
                conversations += bool(run.requests)
                told += [minute] * len(run.messages)
                sandbox.advance("1m")
    return tokens, conversations, told


def main() -> None:
    configure_logs("error")
    changes = sorted({minute for _, _, *span in INCIDENTS for minute in span})
    plain, reused = play(AGENT), play(AGENT | {"reuse": REUSE})
    for name, (tokens, conversations, told) in (("without", plain), ("with reuse", reused)):
        print(f"{name}: {tokens:,} tokens in {conversations:,} conversations; messages at {told}")
        if told != changes:
            raise SystemExit(f"the messages should have been at {changes}")
    print(f"{plain[0] / reused[0]:.0f} times fewer tokens")


if __name__ == "__main__":
    main()
