"""A code host, for the release job."""

from _api import request
from matins import Context, SkillError, skill


@skill.read(timeout="10s")
def list_modules(ctx: Context) -> list[str]:
    """List the names of the modules in the product's code."""
    return list(request(ctx, "GET", "/modules"))


@skill.read(timeout="10s")
def describe_module(ctx: Context, module: str) -> str:
    """Read what one module is responsible for."""
    modules: dict[str, str] = request(ctx, "GET", "/modules")
    if module not in modules:
        raise SkillError(f"There is no such module. The modules are {', '.join(modules)}.")
    return modules[module]


# The host drops a request whose X-Request-Id it has seen, which is what makes these idempotent.
@skill.write(idempotent=True, timeout="10s")
def propose_change(ctx: Context, branch: str, module: str, change: str) -> dict[str, int]:
    """Add a change to a module on the release's branch.

    Args:
        change: What is changed and why, in a few sentences.
    """
    commit = {"branch": branch, "module": module, "change": change}
    return dict(request(ctx, "POST", "/changes", json=commit))


@skill.write(idempotent=True, timeout="10s")
def release_branch(ctx: Context, branch: str) -> dict[str, int]:
    """Put a branch into production."""
    return dict(request(ctx, "POST", "/releases", json={"branch": branch}))
