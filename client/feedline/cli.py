"""The command line."""

import asyncio
import dataclasses
import json
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from feedline.cluster import probes
from feedline.cluster.serve import run_until_signalled
from feedline.cluster.status_text import status_text
from feedline.demo import run_demo
from feedline_core import __version__
from feedline_core.errors import FeedlineError
from feedline_server.service import serve_dispatcher
from feedline_wire import auth, secrets_folder, transport
from feedline_worker.service import WorkerSettings, run_worker

_DISPATCHER = "127.0.0.1:7460"
_WATCH_SECONDS = 1


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FeedlineError as error:
            raise click.ClickException(str(error)) from None


def _option[Command: Callable[..., None]](
    name: str, *parameter: str, **settings: Any
) -> Callable[[Command], Command]:
    variable = f"FEEDLINE_{name.upper().replace('-', '_')}"
    return click.option(
        f"--{name}", *parameter, envvar=variable, show_envvar=True, show_default=True, **settings
    )


def _use_secrets(context: click.Context, option: click.Parameter, folder: Path | None) -> None:
    if folder:
        secrets_folder.read_tls(folder)
        os.environ[secrets_folder.VARIABLE] = str(folder.absolute())


def _use_plaintext(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        os.environ[transport.PLAINTEXT] = "1"
        click.echo("TLS is off: the token and the data can be read on the way.", err=True)


def _transport_options[Command: Callable[..., None]](command: Command) -> Command:
    """They set their variables, which is where every channel and server looks."""
    secrets = _option(
        "secrets", type=click.Path(path_type=Path), metavar="DIR", callback=_use_secrets,
        expose_value=False, help="Use TLS, and the token, from what `feedline secrets` wrote.",
    )  # fmt: skip
    plaintext = _option(
        "plaintext", is_flag=True, callback=_use_plaintext, expose_value=False,
        help="Use no TLS, even beyond loopback.",
    )  # fmt: skip
    return secrets(plaintext(command))


def _metrics_option[Command: Callable[..., None]](command: Command) -> Command:
    about = "Serve Prometheus metrics, over HTTP with no token."
    return _option("metrics", metavar="HOST:PORT", help=about)(command)


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", text.upper())
    size = found and int(
        float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " ")
    )
    if not size:
        raise ValueError(f"{text!r} is not a size, such as 500MB or 8GiB.")
    return size


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("feedline").setLevel(logging.INFO)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """A distributed data service for model training."""


@main.command()
@click.argument(
    "image_folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def demo(image_folder: Path | None) -> None:
    """Serve a folder's JPEGs from a small cluster, and kill a worker on the way."""
    if not run_demo(image_folder):
        raise click.ClickException("The two streams differ.")


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def secrets(folder: Path) -> None:
    """Write a token and TLS files for a cluster."""
    secrets_folder.write_secrets(folder, auth.new_token())
    click.echo(
        f"Wrote a token and TLS files to {folder}. Copy the folder to every host, and set "
        f"{secrets_folder.VARIABLE} to it for the dispatcher, the workers and the trainers."
    )


@main.command()
@_transport_options
@_option("listen", default=_DISPATCHER, metavar="HOST:PORT", help="Where to serve.")
@_option(
    "state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keeps handles, shared names and registered datasets through a restart.",
)
@_metrics_option
def dispatcher(listen: str, state_dir: Path | None, metrics: str | None) -> None:
    """Run a dispatcher, which holds the graphs and schedules their stages."""

    async def serve() -> None:
        async with serve_dispatcher(listen, auth.ensure_token(), state_dir, metrics) as address:
            click.echo(f"Dispatcher listening on {address}")
            await asyncio.Future()

    _log_to_stderr()
    run_until_signalled(serve())


@main.command()
@_transport_options
@_option("dispatcher", required=True, metavar="HOST:PORT", help="The dispatcher to join.")
@_option(
    "processes",
    type=click.IntRange(1),
    metavar="N",
    help="Executors. Default: one for each usable core.",
)
@_option(
    "memory",
    type=_size,
    metavar="SIZE",
    help="For blocks, beyond which they spill. Default: a quarter of the memory.",
)
@_option(
    "listen", default=WorkerSettings.listen, metavar="HOST:PORT", help="Where to serve blocks."
)
@_option("advertise", metavar="HOST:PORT", help="Where others reach it, if not at --listen.")
@_metrics_option
def worker(**settings: Any) -> None:
    """Run a worker, which runs the pipelines' code."""
    _log_to_stderr()
    run_until_signalled(run_worker(WorkerSettings(**settings), auth.find_token))


@main.command()
@click.argument("address", metavar="[HOST:PORT]", default=_DISPATCHER, envvar="FEEDLINE_DISPATCHER")
@_transport_options
@_option("json", "as_json", is_flag=True, help="Print one line of JSON.")
@_option("watch", is_flag=True, help="Print it again each second.")
def status(address: str, as_json: bool, watch: bool) -> None:
    """Show a cluster's workers, jobs, rates and memory.

    The default address is FEEDLINE_DISPATCHER, or else 127.0.0.1:7460.
    """
    while True:
        try:
            found = probes.cluster_status(address)
        except probes.NoAnswer as error:
            if not watch:
                raise
            click.echo(error, err=True)
        else:
            if watch and not as_json:
                click.clear()
            fields = dataclasses.asdict(found)
            click.echo(json.dumps(fields) if as_json else status_text(address, found))
        if not watch:
            return
        time.sleep(_WATCH_SECONDS)


@main.command()
@click.argument("address", metavar="[HOST:PORT]", default=_DISPATCHER)
@_transport_options
@_option("alive", is_flag=True, help="Accept any answer, as a liveness probe should.")
def health(address: str, alive: bool) -> None:
    """Exit with 0 if the dispatcher or the worker at an address is serving."""
    serving = probes.is_serving(address)
    if not (serving or alive):
        raise click.ClickException(
            f"{address} is not serving: it is draining, or is waiting for its dispatcher."
        )
    click.echo("SERVING" if serving else "NOT_SERVING")
