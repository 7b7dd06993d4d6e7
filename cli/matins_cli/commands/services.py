"""Commands that keep running."""

import os
from typing import Annotated

import typer

CONSOLE_PORT = 8470
PASS_ON_TO_CELERY = {"allow_extra_args": True, "ignore_unknown_options": True}


def demo() -> None:
    """Watch a run survive the death of its worker."""
    from matins_cli.demo.tour import run_demo

    raise typer.Exit(0 if run_demo() else 1)


def dev(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The console's. Default: 8470, if free.")
    ] = None,
) -> None:
    """Run the whole stack for this workspace, and keep its data."""
    from matins.embedded.servers import free_port
    from matins.settings import load_settings
    from matins_cli.dev import run_dev

    run_dev(load_settings(), port or free_port(CONSOLE_PORT))


def console(
    host: Annotated[str, typer.Option(help="0.0.0.0 serves other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = CONSOLE_PORT,
    public_only: Annotated[
        bool, typer.Option("--public-only", help="Only webhooks, callbacks and approval links.")
    ] = False,
) -> None:
    """Serve the pages, webhooks, approval links, the API and metrics."""
    from matins.settings import load_settings
    from matins_console.server import serve

    serve(load_settings(), host, port, public_only=public_only)


def worker(
    context: typer.Context,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Runs at once in each lane. Default: the lane's own.")
    ] = None,
    lane: Annotated[
        list[str] | None, typer.Option(help="Serve this lane; may be repeated. Default: all.")
    ] = None,
) -> None:
    """Run a worker. Other options go to `celery worker`."""
    options = [f"--hostname=matins-{os.getpid()}@%h", "--without-mingle", "--without-gossip"]
    if concurrency:
        options.append(f"--concurrency={concurrency}")
    if lane:
        options.append(f"--queues={','.join(lane)}")
    _celery("worker", *options, *context.args)


def beat(context: typer.Context) -> None:
    """Run the clocks, and poll queues, files and tables. Other options go to `celery beat`."""
    _celery("beat", *context.args)


def _celery(*arguments: str) -> None:
    from celery.bin.celery import celery

    celery.main(["--app=matins", "--quiet", *arguments], prog_name="celery")
