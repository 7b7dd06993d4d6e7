"""Plays the model when none is set up. It decides from the real tool results, by fixed rules."""

from matins.testing.model import Reply, Request, call, finish


def inspector(request: Request) -> Reply:
    for result in request.results():
        if isinstance(result, dict) and "error" in result:
            return finish("blocked", f"A tool failed: {result['error']}")
    if not (health := request.results("service_health")):
        return call("service_health")
    if not (sick := [item["service"] for item in health[-1] if not item["healthy"]]):
        return finish("no-op", f"All {len(health[-1])} services are healthy.")
    if not (logs := request.results("recent_errors")):
        return [call("recent_errors", service=name) for name in sick]
    causes = {
        name: lines[-1].removeprefix("ERROR ") if lines else "nothing in its log"
        for name, lines in zip(sick, logs, strict=True)
    }
    if not (tickets := request.results("open_ticket")):
        return [call("open_ticket", service=name, summary=why) for name, why in causes.items()]
    findings = "; ".join(f"{name} is unhealthy: {why}" for name, why in causes.items())
    numbers = ", ".join(f"#{ticket.get('result', ticket)['number']}" for ticket in tickets)
    if all(ticket.get("duplicate") for ticket in tickets):
        return finish("no-op", f"{findings} (already in ticket {numbers}).")
    return finish("acted", f"{findings} (ticket {numbers}).")
