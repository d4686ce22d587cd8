"""The ways to sign in that the configuration allows now. They follow changes to its files."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sap_assets.config import Project
from sap_assets.config.base import read_text
from sap_assets.config.loading import read_toml
from sap_assets.config.partial import require_valid_serve
from sap_assets.config.secrets import read_secret
from sap_assets.errors import ConfigError, suggest
from sap_assets.index.search import Searcher
from sap_assets.server.auth.clients import Client, load_clients
from sap_assets.server.auth.login import Login
from sap_assets.server.auth.provider import Provider
from sap_assets.server.problems import Problem

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Methods:
    project: Project
    clients: list[Client]
    provider: Provider | None
    login: Login | None
    # What is wrong in the settings. Whatever it does not concern still works.
    mistakes: list[str]

    @classmethod
    def of(cls, project: Project, provider: Provider | None = None) -> "Methods":
        """`provider` is kept, with the keys that it has fetched, if its settings are the same."""
        require_valid_serve(project.path)
        secrets, oidc, login = project.secrets.now(), project.serve.oidc, None
        clients, mistakes = load_clients(project.serve.clients, secrets)
        if provider is None or provider.settings != oidc:
            provider = Provider(oidc) if oidc else None
        if provider and oidc and oidc.client_id:
            try:
                variable = oidc.client_secret_env
                secret = variable and read_secret(variable, "the OIDC client's secret", secrets)
                login = Login(provider, oidc.client_id, secret)
            except ConfigError as error:
                mistakes.append(str(error))
        return cls(project, clients, provider, login, [*mistakes, *_broken_references(project)])


def _broken_references(project: Project) -> Iterator[str]:
    clients = project.serve.clients
    for_users = [f"clients.{name}" for name, c in clients.items() if c.user or c.acts_for_users]
    if project.datasets and not project.access:
        for table in ["oidc"] if project.serve.oidc else for_users:
            yield (
                f"[serve.{table}] signs in users, and {project.path.name} has no [access] table "
                "that says what they may see. Add one."
            )
    # From the file, as the project lacks a dataset that has a mistake of its own.
    written = read_toml(project.path).get("datasets", ())
    for name, client in clients.items():
        for unknown in sorted({*(client.datasets or ())} - {*written}):
            hint = suggest(unknown, project.datasets)
            yield f"serve.clients.{name}: there is no dataset '{unknown}'. {hint}"


class LiveMethods:
    """`on_change` is called when the identity provider, or the need for a sign-in, has changed."""

    def __init__(self, searcher: Searcher, on_change: Callable[[], None]) -> None:
        self._searcher, self._on_change = searcher, on_change
        path = searcher.project.path
        self._files = path, path.with_name(".env")
        self._contents = self._read_files()
        self._methods, self._is_broken = Methods.of(searcher.project), False
        self._loading = asyncio.Lock()
        if self._methods.mistakes:
            raise ConfigError("\n".join(self._methods.mistakes))

    async def current(self) -> Methods:
        """Earlier settings never stand in for broken ones, which may have been meant to revoke."""
        if self._read_files() != self._contents:
            async with self._loading:
                if (contents := self._read_files()) != self._contents:
                    await self._reload()
                    self._contents = contents
        if self._is_broken:
            message = "The server's configuration has a mistake. Its operator finds it in the log."
            raise Problem(503, "unavailable", message)
        return self._methods

    async def _reload(self) -> None:
        old = self._methods
        try:
            new = await asyncio.to_thread(lambda: Methods.of(self._searcher.project, old.provider))
        except ConfigError as error:
            self._is_broken = True
            _log.error("%s\nNothing is served until this is mended.", error)
            return
        self._methods, self._is_broken = new, False
        for mistake in new.mistakes:
            _log.error("%s", mistake)
        before, after = old.project.serve, new.project.serve
        if (before.oidc, before.has_sign_in) != (after.oidc, after.has_sign_in):
            self._on_change()
        if before.url != after.url:
            _log.warning("serve.url has changed. Restart the server to use it.")

    def _read_files(self) -> list[str | None]:
        return [_text_if_any(file) for file in self._files]


def _text_if_any(file: Path) -> str | None:
    with suppress(ConfigError):
        return read_text(file)
    return None
