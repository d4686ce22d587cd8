"""The stand-ins of one folder. The OData services and the RAP service share an origin."""

from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from sap_assets.standin.demo import ODataStandin
from sap_assets.standin.hana import HanaStandin
from sap_assets.standin.odata.messages import error_response
from sap_assets.standin.rap import RapStandin
from sap_assets.standin.sales import SalesStandin

RAP_PREFIX = "/odata4/"

Standin = ODataStandin | RapStandin | HanaStandin


def standins(folder: Path) -> dict[str, Standin]:
    return {
        "odata": ODataStandin(folder),
        "sales": SalesStandin(folder),
        "rap": RapStandin(folder),
        "hana": HanaStandin(folder),
    }


def service_paths(folder: Path) -> list[str]:
    """The paths of the OData services that a dataset can read."""
    return [s.path for one in (ODataStandin(folder), SalesStandin(folder)) for s in one.services]


def standin_app(folder: Path) -> WSGIApplication:
    """Build the WSGI application for the OData and RAP services, with its rows in `folder`."""
    rap = RapStandin(folder)
    owners = {s: one for one in (ODataStandin(folder), SalesStandin(folder)) for s in one.services}

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path.startswith(RAP_PREFIX):
            return rap(environ, start_response)
        for service, owner in owners.items():
            if service.serves(path):
                owner.seed()
                return service(environ, start_response)
        known = ", ".join(service.path for service in owners)
        message = f"No service found at this path. The stand-in has {known}"
        return error_response(2, 404, message).send(start_response)

    return app
