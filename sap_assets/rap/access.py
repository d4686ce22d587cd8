"""Opens the configured RAP service, as the agent or as an approver."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sap_assets.config import ODataSystem, Project, StandinSystem
from sap_assets.config.rap import RapSettings
from sap_assets.connections.clients import open_odata
from sap_assets.errors import ConfigError
from sap_assets.rap.service import RapService
from sap_assets.signin.credentials import Login
from sap_assets.sources.odata.session import ODataSession
from sap_assets.standin.rap import AGENT
from sap_assets.state.database import State
from sap_assets.state.refusals import Attempt, Guard


def settings_of(project: Project) -> RapSettings:
    """Return the [rap] table, or raise a ConfigError if there is none."""
    if project.rap is None:
        raise ConfigError(
            f"{project.path.name} has no [rap] table. Add one; `sap-assets init --demo` writes "
            "an example."
        )
    return project.rap


def agent_name(project: Project) -> str:
    """Return the name of the SAP user that the agent reads as, for the audit trail."""
    name = settings_of(project).system
    system = project.system(name)
    if isinstance(system, StandinSystem):
        return AGENT.name
    variable = system.username_env or getattr(system, "saml_user_env", None)
    return (variable and project.secrets.get(variable)) or f"technical user of {name}"


@contextmanager
def open_as_agent(project: Project, state: State, attempt: Attempt) -> Iterator[RapService]:
    """Open the service as the system's own user, unless SAP has refused that credential."""
    name = settings_of(project).system
    system = project.system(name)
    is_standin = isinstance(system, StandinSystem)
    login = Login(user=AGENT.name, password=AGENT.password) if is_standin else None
    secrets = project.secrets.now()
    guard = Guard.of_system(state, name, system, attempt, secrets)
    with guard.signed_in(lambda: open_as(project, secrets, login)) as service:
        yield service


@contextmanager
def open_as(
    project: Project, secrets: Mapping[str, str], login: Login | None
) -> Iterator[RapService]:
    """Open the service with a person's login, or with the system's own if it is None."""
    with open_connection(project, secrets, login) as connection:
        yield service_on(project, connection)


def open_connection(
    project: Project, secrets: Mapping[str, str], login: Login | None, *, retry: bool = True
) -> ODataSession:
    """Prepare a connection to the service. Nothing is sent yet."""
    settings = settings_of(project)
    system = project.system(settings.system)
    if isinstance(system, ODataSystem) and not retry:
        system = system.model_copy(update={"attempts": 1})
    return open_odata(system, settings.service, secrets, login)


def service_on(project: Project, connection: ODataSession) -> RapService:
    """Read the service's $metadata over this connection."""
    settings = settings_of(project)
    system = project.system(settings.system)
    place = f"{system.location} {settings.service} {settings.entity_set}"
    if isinstance(system, ODataSystem):
        client = system.sap_client or system.query_parameters.get("sap-client", "")
        place = f"{system.service_url(settings.service)}{settings.entity_set} {client}".strip()
    return RapService(connection, settings, place)
