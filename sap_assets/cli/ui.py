"""`sap-assets ui`: Dagster's webserver and daemon, on this configuration."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from sap_assets.cli.options import project_of
from sap_assets.cli.output import say
from sap_assets.cli.startup import stay_stoppable
from sap_assets.config import Project
from sap_assets.config.loading import PATH_VARIABLE
from sap_assets.errors import ConfigError

_SHUTDOWN_SECONDS = 30
_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]


def ui(
    context: typer.Context,
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="N", help="The port, on 127.0.0.1.")
    ] = 3000,
) -> None:
    """Start Dagster's UI, schedules and sensors.

    They run until you press Ctrl-C.
    """
    from sap_assets.cli.dagster_dev import DAEMON_LOCK
    from sap_assets.defs.launching import open_launcher
    from sap_assets.state.dagster_home import dagster_home, save_ui_url
    from sap_assets.state.database import State
    from sap_assets.state.locks import LockBusy

    project = project_of(context)
    with State(project) as state, ExitStack() as held:
        try:
            held.enter_context(state.lock("ui", wait_seconds=0))
            # The daemon of a `ui` that was killed needs a moment to stop.
            with state.lock(DAEMON_LOCK, wait_seconds=_SHUTDOWN_SECONDS):
                pass
        except LockBusy:
            raise ConfigError(
                "The UI of this configuration is open already, and a second daemon would start "
                "runs twice. Use that one, or stop it first."
            ) from None
        _require_free(port)
        # Loading the definitions here gives a short error, where Dagster would give a stack trace.
        with open_launcher(project):
            home = dagster_home(project, state)
        save_ui_url(project, url := f"http://127.0.0.1:{port}")
        say(f"Starting Dagster at {url} (Ctrl-C stops it).")
        raise typer.Exit(_run_dagster(project, home, port))


def _require_free(port: int) -> None:
    """Raise if the port is taken, before Dagster starts its daemon and perhaps runs."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise ConfigError(
            f"Port {port} is taken or not allowed. Choose another with --port."
        ) from None


def _run_dagster(project: Project, home: Path, port: int) -> int:
    command = [sys.executable, "-W", "ignore", "-m", "sap_assets.cli.dagster_dev"]
    command += ["dev", "--port", str(port)]
    command += ["--module-name", "sap_assets.definitions", "--log-level", "warning"]
    command += ["--working-directory", str(project.path.parent)]
    environment = os.environ | {"DAGSTER_HOME": str(home), PATH_VARIABLE: str(project.path)}
    stay_stoppable()
    # Started beside the .env, Dagster would let that file override exported variables.
    with subprocess.Popen(
        command, env=environment, cwd=project.data_dir, stdin=subprocess.PIPE
    ) as dagster:
        for stop in _STOPS:
            if signal.getsignal(stop) is not signal.SIG_IGN:  # As under nohup.
                signal.signal(stop, lambda *_: dagster.terminate())
        try:
            return int(dagster.wait() != 0)
        except KeyboardInterrupt:
            # The terminal has told Dagster too, and a second signal would cut its shutdown short.
            with suppress(subprocess.TimeoutExpired):
                dagster.wait(_SHUTDOWN_SECONDS)
            dagster.terminate()
            dagster.wait()
            return 0
