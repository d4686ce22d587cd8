"""The approval inbox."""

from fastapi import FastAPI

from sap_assets.server.service import Service


def install(app: FastAPI, service: Service) -> None:
    """Add this package's routes."""
