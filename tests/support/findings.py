"""Short ways to state findings, and to read what was said of them."""

from matins.testing import call, finish


def fire_without_digits(site):
    """A random key or trace id, which `look` returns, may hold a number that a test makes up."""
    fire, traceparent = site.fire, f"00-{'a' * 32}-{'b' * 16}-00"

    def digitless(*job, **fields):
        return fire(
            *job, **{"key": "k" * (len(site.runs()) + 1), "traceparent": traceparent} | fields
        )

    site.fire = digitless


def found(subject, severity="warning", summary="It is down."):
    return {"subject": subject, "severity": severity, "summary": summary}


def stating(*findings, verdict="no-op"):
    """A script that looks, and then lists these. A name alone is a warning."""
    listed = [found(each) if isinstance(each, str) else each for each in findings]
    return [call("look"), finish(verdict, "Looked.", findings=listed)]


def changes(message):
    """Such as `+db -api`: new, resolved, and `^` for worse."""
    lists, signs = message["findings"], {"new": "+", "worse": "^", "resolved": "-"}
    return " ".join(sign + each["subject"] for name, sign in signs.items() for each in lists[name])


def told(site, room, *scripts, **firing):
    """For each run in turn, the changes in each message, or else its event."""
    said = []
    for script in scripts:
        before = len(room.requests)
        site.run(script, **firing)
        site.deliver()
        said.append(" | ".join(changes(m) or m["event"] for m in room.messages[before:]))
    return said


def states(site):
    return {each["subject"]: each["state"] for each in site.json("findings", "--all")}


def id_of(site, subject):
    return next(f["id"] for f in site.json("findings", "--all") if f["subject"] == subject)
