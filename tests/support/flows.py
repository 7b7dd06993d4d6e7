"""Short ways to write a workflow's steps, and to read what became of them."""


def look(id, **fields):
    return {"id": id, "skill": "look", "with": {"at": id}} | fields


def write(id, text=None, skill="ask", **fields):
    return {"id": id, "skill": skill, "with": {"text": text or id}} | fields


def texts(site):
    return [effect["text"] for effect in site.world.effects]


def stages(site, run):
    return [(s["step"], s["state"]) for s in site.json("show", run.id)["stages"]]


def children(site, run):
    return [c for s in site.json("show", run.id)["stages"] for c in s["children"] if c["id"]]
