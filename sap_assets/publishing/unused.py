"""Remove the collections that a dataset no longer uses."""

from sap_assets.errors import SapAssetsError
from sap_assets.state.progress import Generation, Publishing
from sap_assets.state.tables import points
from sap_assets.state.workspace import Workspace
from sap_assets.stores.kinds import configured_store, open_store


def remove_unused(workspace: Workspace, progress: Publishing) -> list[str]:
    """Set the alias and remove old collections. Returns what an operator should know.

    Call it on every run, in case the last one crashed.
    """
    if live := progress.live:
        in_use = {live.name, progress.building and progress.building.name}
        with open_store(workspace.project, live.store, workspace.state.id) as store:
            store.publish(live.name, live.alias)
            for name in set(store.generations(live.alias)) - in_use:
                store.remove(name)
    notices = []
    while progress.retired:
        retired = progress.retired.pop()
        notices += _remove(workspace, retired)
        with workspace.state.write() as db:
            db.execute(points.delete().where(points.c.collection == retired.name))
            progress.save(db, workspace.name)
    return notices


def _remove(workspace: Workspace, generation: Generation) -> list[str]:
    """Delete a retired collection. A former server that fails only causes a notice."""
    try:
        with open_store(workspace.project, generation.store, workspace.state.id) as store:
            store.remove(generation.name)
    except SapAssetsError:
        if generation.is_embedded or generation.store == configured_store(workspace.project):
            raise
        return [
            f"The former server {generation.location} did not remove {generation.name}. "
            "Delete that collection there yourself."
        ]
    return []
