"""Scripts and look-ups that many tests share."""

from matins.testing import call, finish


def look_then(write, **arguments):
    return [call("look"), call(write, **arguments), finish("acted")]


def gated(world, script):
    """The script, with a point named `turn N` in the world before each reply."""

    def reply(request):
        world.reach(f"turn {request.turn + 1}")
        return script[request.turn]

    return reply


def holder(run, workers):
    return next(worker for worker in workers if worker.hostname() == run.worker)
