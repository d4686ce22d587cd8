"""What `inspect` and `draft` look at: an OData service, a saved $metadata file, or HANA."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import typer
from pydantic import TypeAdapter, ValidationError

from sap_assets.cli.options import command_attempt, project_of
from sap_assets.config import Project, System
from sap_assets.config.systems import ServiceRoot
from sap_assets.connections.clients import open_hana, open_odata
from sap_assets.errors import ConfigError, suggest
from sap_assets.knowledge.drafting import draft_recipe
from sap_assets.sources.hana import catalog as hana
from sap_assets.sources.hana.connection import HanaClient
from sap_assets.sources.odata import catalog as odata
from sap_assets.sources.odata.metadata import fetch_metadata, parse_metadata, read_metadata
from sap_assets.state.database import State
from sap_assets.state.refusals import Guard

T = TypeVar("T")
Table = tuple[str, tuple[str, ...], list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Selectors:
    """The options of `inspect` and `draft` that say what to describe."""

    system: str | None
    service: str | None
    entity_set: str | None
    schema: str | None
    object: str | None
    file: Path | None

    def __post_init__(self) -> None:
        if (self.system is None) == (self.file is None):
            raise ConfigError("Name either a system from the configuration, or --file EDMX.")
        if (self.schema or self.object) and (self.service or self.entity_set or self.file):
            raise ConfigError(
                "--schema and --object are for HANA; the other selectors are for OData."
            )
        if self.object and not self.schema:
            raise ConfigError("--object needs --schema.")

    def means_hana(self, system: System) -> bool:
        """Whether the options select HANA. Refuses those that do not suit the system."""
        if system.kind == "standin":
            return self.schema is not None
        is_hana = system.kind == "hana"
        if (self.service or self.entity_set) if is_hana else self.schema:
            usable = "--schema and --object" if is_hana else "--service and --entity-set"
            raise ConfigError(f"'{self.system}' is of kind {system.kind}. Use {usable}.")
        return is_hana


def describe(
    context: typer.Context, chosen: Selectors, *, save: Path | None, include_system: bool
) -> dict[str, Any]:
    """Describe the selected service or HANA objects, as `inspect --json` prints them."""
    if chosen.file:
        edmx = read_metadata(chosen.file)
    else:
        project, system = _system(context, chosen)
        if chosen.means_hana(system) or (include_system and system.kind == "standin"):
            if save:
                raise ConfigError("--save keeps an OData service's $metadata. HANA has none.")
            return _ask_hana(project, chosen, lambda c: _describe_hana(c, chosen, include_system))
        edmx = _fetch_edmx(project, chosen, _service(project, chosen))
    service = parse_metadata(edmx)
    if save:
        save.write_bytes(edmx)
    return odata.describe_service(service, chosen.entity_set)


def draft_of(context: typer.Context, chosen: Selectors) -> str:
    """Draft a recipe for the selected entity set, table or view."""
    taken: Container[str] = ()
    if chosen.file:
        edmx, service = read_metadata(chosen.file), chosen.service or "/PATH/OF/THE/SERVICE"
    else:
        project, system = _system(context, chosen)
        taken = project.datasets
        if chosen.means_hana(system):
            return _draft_hana(project, chosen)
        service = _service(project, chosen)
        edmx = _fetch_edmx(project, chosen, service)
    model = parse_metadata(edmx)
    names = [chosen.entity_set] if chosen.entity_set else list(model.entity_sets)
    if len(names) != 1:
        raise ConfigError(f"Name one with --entity-set. {suggest('', names)}")
    entity = odata.catalog_entity(model, names[0])
    return draft_recipe(entity, system=chosen.system or "s4", service=service, taken=taken)


def tables_of(found: dict[str, Any], *, detailed: bool) -> Iterator[Table]:
    """Lay out the result of `describe` as tables: title, columns and rows."""
    if "entity_sets" not in found:
        ((title, rows),) = found.items()
        columns = {"schemas": ("name",), "objects": ("name", "kind", "comment")}.get(
            title, ("name", "type", "key", "comment")
        )
        yield "", columns, [tuple(_cell(row[column]) for column in columns) for row in rows]
    elif not detailed:
        rows = [
            (s["name"], ", ".join(s["keys"]), len(s["properties"]), len(s["navigation"]))
            for s in found["entity_sets"]
        ]
        yield f"OData V{found['version']}", ("entity set", "key", "fields", "navigations"), rows
    else:
        (one,) = found["entity_sets"]
        rows = [
            (p["name"], p["type"], _cell(p["name"] in one["keys"]), p["label"])
            for p in (*one["properties"], *one["navigation"])
        ]
        yield f"{one['name']} (OData V{found['version']})", ("name", "type", "key", "label"), rows


def _system(context: typer.Context, chosen: Selectors) -> tuple[Project, System]:
    project = project_of(context)
    return project, project.system(str(chosen.system))


def _run_signed_in(
    project: Project, chosen: Selectors, ask: Callable[[System, Mapping[str, str]], T]
) -> T:
    """Run one short request to the system, and record a refused sign-in."""
    name, secrets = str(chosen.system), project.secrets.now()
    system = project.system(name)
    with State(project) as state:
        guard = Guard.of_system(state, name, system, command_attempt(), secrets)
        with guard.signed_in(lambda: nullcontext(ask(system, secrets))) as answer:
            return answer


def _service(project: Project, chosen: Selectors) -> str:
    """Return the --service path, or else the only one that the system's datasets use."""
    if chosen.service:
        try:
            return TypeAdapter[str](ServiceRoot).validate_python(chosen.service)
        except ValidationError as error:
            raise ConfigError(f"--service {error.errors()[0]['ctx']['error']}") from None
    used = [d for d in project.select() if d.settings.system == chosen.system]
    used = [d for d in used if d.entity_set == chosen.entity_set] or used
    services = list(dict.fromkeys(d.settings.service for d in used if d.settings.service))
    if len(services) == 1:
        return services[0]
    known = f" Its datasets use {', '.join(services)}." if services else ""
    if (system := project.systems[chosen.system or ""]).kind == "standin":
        from sap_assets.standin.system import service_paths

        known = f" The stand-in has {', '.join(service_paths(system.path))}."
    raise ConfigError(f"Name a service of '{chosen.system}' with --service PATH.{known}")


def _fetch_edmx(project: Project, chosen: Selectors, service: str) -> bytes:
    def fetch(system: System, secrets: Mapping[str, str]) -> bytes:
        with open_odata(system, service, secrets) as session:
            return fetch_metadata(session)

    return _run_signed_in(project, chosen, fetch)


def _ask_hana(project: Project, chosen: Selectors, query: Callable[[HanaClient], T]) -> T:
    def ask(system: System, secrets: Mapping[str, str]) -> T:
        with open_hana(system, secrets) as client:
            return query(client)

    return _run_signed_in(project, chosen, ask)


def _describe_hana(client: HanaClient, chosen: Selectors, include_system: bool) -> dict[str, Any]:
    if chosen.schema is None:
        return {"schemas": hana.list_schemas(client, include_system)}
    if chosen.object is None:
        return {"objects": hana.list_objects(client, chosen.schema)}
    return {"columns": hana.list_columns(client, chosen.schema, chosen.object)}


def _draft_hana(project: Project, chosen: Selectors) -> str:
    system, schema, name = chosen.system, chosen.schema, chosen.object
    if not (system and schema and name):
        raise ConfigError("Name a table or view with --schema and --object. `inspect` lists them.")
    entity = _ask_hana(project, chosen, lambda client: hana.catalog_entity(client, schema, name))
    return draft_recipe(entity, system=system, service=None, taken=project.datasets)


def _cell(value: object) -> object:
    return ("yes" if value else "") if isinstance(value, bool) else value
