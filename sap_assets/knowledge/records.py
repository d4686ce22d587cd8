"""Turn a row that SAP sent into the record that may be stored: allowed, cleaned, transformed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from sap_assets.config import Dataset
from sap_assets.config.fingerprints import fingerprint
from sap_assets.config.transforms import Transform
from sap_assets.errors import ConfigError
from sap_assets.knowledge import identity
from sap_assets.knowledge.exclusions import build_matcher
from sap_assets.knowledge.fields import metadata_values, texts_at, values_at
from sap_assets.knowledge.markup import clean_text
from sap_assets.knowledge.transforms import Unusable, build_transform
from sap_assets.sources.base import Row, Scalar, Shape, Values
from sap_assets.sources.languages import LANGUAGE_RANK

MAX_RECORD_BYTES = 1_000_000


@dataclass
class _AllowList:
    """The fields to keep at one level of a row, each with its transform."""

    fields: dict[str, Callable[[Scalar], Scalar] | None] = field(default_factory=dict)
    cleaned: set[str] = field(default_factory=set)
    children: dict[str, "_AllowList"] = field(default_factory=dict)

    def apply(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Keep only the allowed fields of a row and its children, cleaned and transformed."""
        kept = {}
        for name, transform in self.fields.items():
            value = values.get(name)
            if name in self.cleaned:
                value = _clean_value(name, value)
            if transform:
                value = list(map(transform, value)) if isinstance(value, list) else transform(value)
            kept[name] = value
        if LANGUAGE_RANK in values:
            kept[LANGUAGE_RANK] = values[LANGUAGE_RANK]
        for name, allowed in self.children.items():
            # SAP promises no order for children, and a new order is no change.
            kept[name] = sorted(map(allowed.apply, values.get(name) or ()), key=orjson.dumps)
        return kept


class RecordMaker:
    """Builds a dataset's stored records, and their IDs and hashes, from SAP's rows."""

    def __init__(
        self, dataset: Dataset, shape: Shape, hash_key: bytes | None, folder: Path
    ) -> None:
        recipe, paths = dataset.recipe, shape.paths
        _check_transforms(dataset, shape, hash_key)
        # A key or a scope is an identifier: cleaning could make two of them equal.
        cleaned = set(recipe.stored_sources) - recipe.verbatim_sources - set(shape.key_fields)
        transforms = {
            t.field: build_transform(
                _for_clean_text(t) if t.field in cleaned else t, hash_key, folder
            )
            for t in recipe.transforms
        }
        self._cleaned = {source: paths[source] for source in cleaned}
        self._transforms_cleaned_text = recipe.transforms_any(cleaned)
        self._dataset = dataset.name
        self._allowed = _AllowList()
        for source in sorted(recipe.stored_sources):
            level = self._allowed
            for step in paths[source][:-1]:
                level = level.children.setdefault(step, _AllowList())
            level.fields[paths[source][-1]] = transforms.get(source)
            if source in cleaned:
                level.cleaned.add(paths[source][-1])
        self._key_transforms = {f: transforms[f] for f in shape.key_fields if f in transforms}
        self._id_secret = hash_key if self._key_transforms else None
        # An ETag is made of field values, perhaps the very ones that a transform hides.
        self._keeps_etag = not transforms
        self._exclusions = [(paths[r.field], build_matcher(r)) for r in recipe.exclude_when]
        self._required = {source: paths[source] for source in recipe.required_sources}
        self._scopes = sorted(
            (m.key, paths[m.source], m.separator) for m in recipe.metadata if m.scope
        )
        # The ID and the scope hash are worked out only when the content hash differs.
        self._salt = fingerprint(self._scopes, self._id_secret).encode()

    def excludes(self, values: Values) -> bool:
        """Whether the row matches a rule of the recipe's `exclude_when`."""
        for path, matches in self._exclusions:
            if path[0] in values and any(map(matches, values_at(values, path))):
                return True
        return False

    def content(self, row: Row) -> bytes:
        """Serialise a row as the JSON of [transformed key, fields, ETag], or raise `Unusable`."""
        for source, path in self._required.items():
            texts = texts_at(row.values, path)
            if not any(map(clean_text, texts) if source in self._cleaned else texts):
                raise Unusable(f"{source} is required, and is empty")
        key: Mapping[str, Scalar] = row.key
        if self._key_transforms:
            key = {**key, **{f: change(key[f]) for f, change in self._key_transforms.items()}}
        try:
            fields = self._allowed.apply(row.values)
            content = orjson.dumps((key, fields, row.etag if self._keeps_etag else None))
        except orjson.JSONEncodeError:
            raise Unusable("a value is not valid Unicode, or is a number beyond 64 bits") from None
        if len(content) > MAX_RECORD_BYTES:
            raise Unusable(f"the record exceeds {MAX_RECORD_BYTES:,} bytes; leave out a long field")
        return content

    def cleaning_may_change(self, contents: Iterable[str]) -> bool:
        """Whether any of these records, which were stored uncleaned, may differ once cleaned."""
        if self._transforms_cleaned_text:
            return True  # A hash or a mask does not show what it was made from.
        records = (orjson.loads(content)[1] for content in contents)
        values = (v for r in records for path in self._cleaned.values() for v in values_at(r, path))
        try:
            return any(isinstance(value, str) and clean_text(value) != value for value in values)
        except Unusable:
            return True

    def content_hash(self, content: bytes) -> str:
        return identity.digest(self._salt + content)

    def document_id(self, raw_key: str) -> str:
        return identity.document_id(self._dataset, raw_key, self._id_secret)

    def scope_hash(self, content: bytes) -> str:
        """Hash the record's scope values, to detect a change in who may see it."""
        if not self._scopes:
            return ""
        fields = orjson.loads(content)[1]
        scopes = {key: metadata_values(fields, path, sep) for key, path, sep in self._scopes}
        return identity.digest(orjson.dumps(scopes))[:16]


def _clean_value(name: str, value: Any) -> Any:
    """Clean a field's text, or each text of a collection. An `Unusable` names the field."""
    if isinstance(value, str):
        try:
            return clean_text(value)
        except Unusable as error:
            raise Unusable(f"{name}: {error}") from None
    return [_clean_value(name, item) for item in value] if isinstance(value, list) else value


def _for_clean_text(transform: Transform) -> Transform:
    """Let a map that lists a value with its markup also find that value cleaned."""
    if transform.kind != "map":
        return transform
    cleaned = {clean_text(value): result for value, result in transform.values.items()}
    return transform.model_copy(update={"values": cleaned | transform.values})


def _check_transforms(dataset: Dataset, shape: Shape, hash_key: bytes | None) -> None:
    where = f"recipes.{dataset.settings.recipe}"
    try:
        dataset.recipe.check_transformed_fields(shape.key_fields)
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None
    if hash_key is None and dataset.recipe.transforms_any(shape.key_fields):
        raise ConfigError(
            f"{where}: a transformed key needs a secret for its document IDs, or the key could be "
            "guessed from them. Name its variable in hash_key_env, at the top of the file."
        )
