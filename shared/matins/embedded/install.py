"""Fetches the servers from conda-forge, once."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from matins.errors import MatinsError, describe

# A data directory only opens under the major version of Postgres that made it.
_PACKAGES = ["postgresql 18.*", "valkey-server 9.*"]
_FOLDER = "postgres18-valkey9"


def binaries() -> Path:
    """The folder with `postgres` and `valkey-server` in it."""
    prefix = _cache() / _FOLDER
    complete = prefix / "complete"
    if not complete.exists():
        # The servers may run as another user, who must be able to read them.
        umask = os.umask(0o022)
        try:
            with FileLock(prefix.with_suffix(".lock")):
                if not complete.exists():
                    print(f"Fetching Postgres and Valkey into {prefix} ...", file=sys.stderr)
                    # In place, since `initdb` breaks if its prefix is moved.
                    shutil.rmtree(prefix, ignore_errors=True)
                    asyncio.run(_install(prefix))
                    complete.touch()
        except Exception as error:  # rattler's errors have no common base.
            raise MatinsError(
                f"cannot fetch Postgres and Valkey from conda-forge ({describe(error)}). "
                "Try again, or set MATINS_DATABASE_URL and MATINS_REDIS_URL to servers of your own."
            ) from error
        finally:
            os.umask(umask)
    return prefix / "bin"


def _cache() -> Path:
    if os.geteuid() == 0:  # Root's home is closed to the user that the servers run as.
        return Path("/var/cache/matins")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "matins"


async def _install(prefix: Path) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            _PACKAGES,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )
