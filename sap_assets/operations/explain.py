"""`explain`: why one record is served, or is not. A reason names fields, never their values."""

from dataclasses import replace
from typing import Literal, NamedTuple

import orjson
import sqlalchemy as sa

from sap_assets.access.users import User, load_user
from sap_assets.connections.sign_in import signed_in
from sap_assets.erasure.status import kept_out_of
from sap_assets.errors import SyncDue
from sap_assets.knowledge.records import RecordMaker
from sap_assets.knowledge.transforms import Unusable
from sap_assets.operations.grants import why_hidden
from sap_assets.operations.status import Status
from sap_assets.operations.typed_keys import (
    Stored,
    TypedKey,
    complete_key,
    is_spelt_as,
    key_choices,
    spelt_like,
    stored_matches,
)
from sap_assets.publishing.points import is_point_of
from sap_assets.sources.base import BadRow, Key, Row, Shape, Source, Tombstone
from sap_assets.stages.reading.record_writer import hash_key_of
from sap_assets.state.queries import count_rows
from sap_assets.state.refusals import Attempt
from sap_assets.state.serving import served_generation
from sap_assets.state.tables import chunks, points, records, rejects
from sap_assets.state.workspace import Workspace


class Explanation(NamedTuple):
    state: Literal[
        "served",
        "not_in_sap",
        "filtered",
        "excluded",
        "rejected",
        "forgotten",
        "not_synced_yet",
        "hidden",
    ]
    reason: str


def explain(
    workspace: Workspace, typed: TypedKey, attempt: Attempt, user: str | None = None
) -> Explanation:
    """With `user`, a record that is served but that they may not see is hidden."""
    status = Status.load(workspace)
    person = None if user is None else load_user(workspace.project, workspace.state, user)
    if not (status.reading.key_fields or workspace.dataset.recipe.key_fields):
        return _not_synced(workspace, f"{workspace.name} has never been read.")
    key = complete_key(key_choices(workspace), typed)
    [matches] = stored_matches(workspace, [key])
    matches = [match for match in matches if is_spelt_as(match.key, key)] or matches
    if known := _from_state(status, matches, person):
        return known
    if key in kept_out_of(workspace):
        return _FORGOTTEN
    if workspace.dataset.settings.change_mode == "odp":
        return _from_last_read(status)
    return _from_sap(workspace, key, attempt)


_FORGOTTEN = Explanation(
    "forgotten", "`forget` keeps it out. `sap-assets unforget` would let it in again."
)


def _not_synced(workspace: Workspace, fact: str) -> Explanation:
    return Explanation("not_synced_yet", f"{fact} Run `sap-assets sync {workspace.name}`.")


def _rejected(cause: str) -> Explanation:
    return Explanation("rejected", f"Its row is set aside: {cause}. Each sync tries it again.")


def _from_state(status: Status, matches: list[Stored], user: User | None) -> Explanation | None:
    """Explain from what is stored, or return None if only SAP can tell."""
    workspace = status.workspace
    if any(match.key in kept_out_of(workspace) for match in matches):
        return _FORGOTTEN
    if status.reading.fingerprints is None or workspace.fingerprints.narrows(
        status.reading.fingerprints
    ):
        return None  # What is stored says nothing about the present settings.
    with workspace.state.read() as db:
        if record_id := next((match.record_id for match in matches if match.record_id), None):
            return _of_record(db, workspace, record_id, user)
        raw_keys = [orjson.dumps(match.key).decode() for match in matches]
        mine = rejects.c.dataset == workspace.name, rejects.c.raw_key.in_(raw_keys)
        cause = db.scalar(sa.select(rejects.c.reason).where(*mine))
    return _rejected(cause) if cause else None


def _of_record(
    db: sa.Connection, workspace: Workspace, record_id: int, user: User | None
) -> Explanation:
    """Explain a stored record: served, or not yet in the index."""
    try:
        live = served_generation(db, workspace.name, workspace.fingerprints)
    except SyncDue as due:
        return Explanation("not_synced_yet", str(due))
    is_whole = points.c.content_hash.is_not(None)
    written = is_point_of(live), is_whole | (chunks.c.sequence <= live.words_done)
    mine = chunks.c.record_id == record_id, ~chunks.c.deleted, sa.exists().where(*written)
    if not count_rows(db, chunks, *mine):
        return _not_synced(workspace, "It was read from SAP, but has not reached the index.")
    payload = orjson.loads(db.scalars(sa.select(chunks.c.content).where(*mine)).first() or "")
    scope = db.scalar(sa.select(records.c.scope_hash).where(records.c.id == record_id))
    if payload["scope_hash"] != scope:
        return _not_synced(workspace, "Its scope changed, and the index has not caught up.")
    if user and (why := why_hidden(db, user, workspace.dataset, record_id)):
        return Explanation("hidden", why)
    scopes = ", ".join(workspace.dataset.recipe.scope_keys)
    reason = f"It is in the index{f', for searches granted its {scopes}' if scopes else ''}."
    if live.lacks_vectors and count_rows(
        db, chunks, *mine, ~sa.exists().where(is_point_of(live), is_whole)
    ):
        reason += " Its meaning is still being indexed, so only its words find it."
    return Explanation("served", reason)


def _from_last_read(status: Status) -> Explanation:
    """Explain a missing record where SAP cannot be asked for it by key."""
    workspace, dataset = status.workspace, status.workspace.dataset
    if status.pending_step == dataset.reading_asset:
        return _not_synced(workspace, "No complete read has run under the present settings.")
    causes = ["SAP lacks it", "it is newer than that read"]
    causes += ["the filter leaves it out"] * bool(dataset.settings.filter)
    causes += ["exclude_when matches it"] * bool(dataset.recipe.exclude_when)
    return Explanation(
        "not_in_sap",
        "The last read did not deliver it, and an ODP service cannot be asked for one record. "
        f"Either {', or '.join(causes)}.",
    )


def _from_sap(workspace: Workspace, typed: TypedKey, attempt: Attempt) -> Explanation:
    """Explain a record that is not stored, by asking SAP for it."""
    dataset = workspace.dataset
    plain = {"filter": None, "change_mode": "full", "watermark_field": None}
    whole = replace(dataset, settings=dataset.settings.model_copy(update=plain))
    with signed_in(replace(workspace, dataset=whole), attempt) as source:
        model, shape = _any_key(workspace, source), source.shape
        row = _ask(source, list(spelt_like(model, typed))) if model else None
    if row is None:
        where = "The dataset's statement returns" if dataset.is_hana else "SAP shows this user"
        return Explanation("not_in_sap", f"{where} no row with this key.")
    if row.key and dataset.settings.filter:
        with signed_in(workspace, attempt) as source:
            if _ask(source, [row.key]) is None:
                return Explanation(
                    "filtered",
                    f"SAP has it, but the filter of datasets.{dataset.name} leaves it out.",
                )
    return _of_row(workspace, shape, row)


def _any_key(workspace: Workspace, source: Source) -> Key | None:
    """Any real key of the dataset, to show the types and padding that a typed key lacks."""
    mine = records.c.dataset == workspace.name, records.c.raw_key.is_not(None)
    with workspace.state.read() as db:
        stored = db.scalar(sa.select(records.c.raw_key).where(*mine).limit(1))
    if stored and tuple(key := orjson.loads(stored)) == source.shape.key_fields:
        return dict(key)
    return next((row.key for page in source.read_all() for row in page.changes if row.key), None)


def _ask(source: Source, keys: list[Key]) -> Row | BadRow | None:
    answers = source.read_keys(keys) if keys else ()
    return next((answer for answer in answers if not isinstance(answer, Tombstone)), None)


def _of_row(workspace: Workspace, shape: Shape, row: Row | BadRow) -> Explanation:
    dataset, folder = workspace.dataset, workspace.project.path.parent
    maker = RecordMaker(dataset, shape, hash_key_of(workspace, shape), folder)
    if maker.excludes(row.values if isinstance(row, Row) else row.readable or {}):
        fields = " or ".join(dict.fromkeys(rule.field for rule in dataset.recipe.exclude_when))
        return Explanation("excluded", f"SAP has it, but exclude_when matches its {fields}.")
    if isinstance(row, BadRow):
        return _rejected(row.reason)
    try:
        maker.content(row)
    except Unusable as error:
        return _rejected(str(error))
    return _not_synced(workspace, "SAP has it, and nothing keeps it out.")
