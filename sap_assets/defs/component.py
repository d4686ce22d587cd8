"""A Dagster Component, for projects that load their definitions from defs.yaml files."""

import dagster as dg

from sap_assets.defs.project import build_definitions


class SapAssetsComponent(dg.Component, dg.Model, dg.Resolvable):
    """A Dagster Component with everything that a sap_assets.toml defines."""

    config: str = "sap_assets.toml"
    """The file's path, relative to the defs.yaml."""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.path / self.config)
