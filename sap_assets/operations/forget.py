"""`forget` and `unforget`. One write to the keep-out list records the whole of either."""

from collections.abc import Callable, Sequence

from sap_assets.config import Project
from sap_assets.erasure.job import finish_erasures
from sap_assets.errors import SapAssetsError
from sap_assets.operations.forget_requests import Finding, Request, origins_named
from sap_assets.rap.forgotten import title_entries
from sap_assets.state.aliases import record_aliases
from sap_assets.state.database import State
from sap_assets.state.keep_out import load_keep_out
from sap_assets.state.keep_out_entries import Entry, merge_entries


def forget(
    project: Project, state: State, findings: Sequence[Finding], announce: Callable[[str], None]
) -> list[SapAssetsError]:
    """Keep the records out, then erase them everywhere. Returns why parts of that stay due."""
    keep_out, entries = load_keep_out(state, project.data_dir), list[Entry]()
    for finding in findings:
        own = keep_out.entries_to_add(finding.origins, finding.key, exact=finding.has_lookalike)
        entries += own + [e for name in finding.names for e in title_entries(keep_out, name, own)]
        entries += [entry._replace(request=own[0].request) for entry in finding.other_keys]
    merge_entries(state, project.data_dir, entries)
    announce("the erasure is recorded; if it is cut short, the next sync finishes it")
    return finish_erasures(project, state, announce)


def unforget(project: Project, state: State, request: Request) -> bool:
    """Let a record in at the next sync. False if a `forget` of another spelling still covers it."""
    record_aliases(project, state)
    origins = origins_named(project, request.dataset)
    kept_out = load_keep_out(state, project.data_dir).of(origins)
    if not (entries := kept_out.entries_to_lift(request.key)):
        raise SapAssetsError(
            f"That key is not forgotten in {request.dataset}, so nothing changed. "
            "Give the fields and values that `forget` was given."
        )
    merge_entries(state, project.data_dir, entries)
    return request.key not in load_keep_out(state, project.data_dir).of(origins)
