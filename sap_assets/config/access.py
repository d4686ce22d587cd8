"""The [access] table, and the `authorization` entries of a recipe."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sap_assets.config.base import Cron, Duration, LocalPath, Table, Timezone, VariableName
from sap_assets.config.cron import longest_gap
from sap_assets.config.datasets import DatasetSettings
from sap_assets.config.systems import ServiceRoot, System
from sap_assets.errors import suggest

# The name of the grants' asset group, and of the grants on the command line.
ACCESS = "access"
ABAP_TABLES = ("USR02", "USRBF2", "UST12", "USREFUS")


def _check_abap_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z0-9_/]{1,30}", name):
        raise ValueError(f"write '{name}' as SAP does: in capitals, such as V_VBAK_VKO or VKORG.")
    return name


AbapName = Annotated[str, AfterValidator(_check_abap_name)]
_Text = Annotated[str, Field(min_length=1)]


class AuthorizationCheck(Table):
    """One authorization object that a user must pass to see a record."""

    object: AbapName
    """The authorization object, such as `V_VBAK_VKO`."""
    fields: dict[AbapName, str] = Field(default_factory=dict)
    """The object's fields, each with the scope that it is checked against, such as `{ VKORG =
    "sales_org" }`. A field that is left out is not checked.
    """
    constants: dict[AbapName, str] = Field(default_factory=lambda: {"ACTVT": "03"})
    """Fields that are checked against a fixed value. The default is the activity "display". Write
    `{}` for an object without an activity.
    """
    open_if_blank: bool = False
    """A record in which all of `fields` are blank passes this check, as with authorization
    groups.
    """
    leading_zeros: dict[AbapName, Annotated[int, Field(ge=1, le=40)]] = Field(default_factory=dict)
    """The length of each field whose numbers OData sends without the leading zeros that SAP checks,
    such as `{ KOSTL = 10 }`.
    """

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if both := sorted(self.fields.keys() & self.constants.keys()):
            raise ValueError(f"{both[0]} is in both fields and constants. Keep one.")
        if unknown := sorted(self.leading_zeros.keys() - self.fields.keys()):
            raise ValueError(f"leading_zeros names {unknown[0]}, which is not in fields.")
        if self.open_if_blank and not self.fields:
            raise ValueError("open_if_blank needs fields, or it would open every record.")
        return self


def check_authorization(
    checks: Sequence[AuthorizationCheck], scopes: Collection[str], transformed: Collection[str]
) -> None:
    """Raise ValueError unless the checks name all of the scopes, and only untransformed ones."""
    named = [key for check in checks for key in check.fields.values()]
    for key in named:
        if key not in scopes:
            raise ValueError(
                f"authorization names '{key}', which is no metadata key with scope = true. "
                + (suggest(key, scopes) if scopes else "Add it to metadata as a scope.")
            )
        if key in transformed:
            raise ValueError(
                f"authorization names the scope '{key}', which has a transform, so SAP's values "
                "would not match it. Remove the transform."
            )
    if checks and (uncovered := [key for key in scopes if key not in named]):
        raise ValueError(
            f"no object in authorization checks the scope '{uncovered[0]}', so users would see "
            "all of its values. Add it to an object's fields, or remove scope = true."
        )


def check_same_client(
    name: str, dataset: DatasetSettings, grants_system: str, systems: Mapping[str, System]
) -> None:
    """Raise ValueError unless a dataset for users is of the SAP client that the grants are of."""
    ours, theirs = (_client_of(systems[system]) for system in (dataset.system, grants_system))
    if dataset.all_clients or ours != theirs:
        reads = "all SAP clients" if dataset.all_clients else f"sap_client {ours or '(not set)'}"
        raise ValueError(
            f"datasets.{name}: it reads {reads}, but the grants are of sap_client "
            f"{theirs or '(not set)'}, and count in no other. Read both from the same sap_client, "
            "or remove the dataset's rule for users (authorization or open_to_all_users)."
        )


def _client_of(system: System) -> str | None:
    parameters: Mapping[str, str] = getattr(system, "query_parameters", {})
    return getattr(system, "sap_client", None) or parameters.get("sap-client")


class DrillUser(Table):
    """A test user as whom the scope drill reads from SAP."""

    user: _Text
    """The user's name in SAP."""
    password_env: VariableName | None = None
    """The variable with the user's password. Only a stand-in's users need none."""
    systems: tuple[str, ...] = ()
    """The systems that know this user, and may be sent the password. By default, all."""


class AccessSettings(Table):
    """Where to read the users' grants, which say what each of them may see."""

    kind: Literal["abap", "file"]
    """`"abap"` reads SAP's authorization tables, and `"file"` a CSV file."""
    system: str | None = None
    """For `"abap"`: the name of the system that has the tables."""
    service: ServiceRoot | None = None
    """For `"abap"` over OData: the path of the service that exposes the tables."""
    # pydantic's models have a method called `schema`.
    hana_schema: _Text | None = Field(default=None, alias="schema")
    """For `"abap"` on HANA: the schema that holds the views of the tables."""
    tables: dict[str, _Text] = Field(default_factory=dict)
    """For `"abap"`: your names for `USR02`, `USRBF2`, `UST12` and `USREFUS` where they differ, such
    as `{ USR02 = "ZI_User" }`.
    """
    file: LocalPath | None = None
    """For `"file"`: the CSV file, with the columns `user`, `dataset` and one for each scope."""
    cron: Cron = "0 * * * *"
    """When the grants are read. The default is every hour."""
    timezone: Timezone = "UTC"
    """The time zone of `cron`. It also decides on which day a user's validity ends, so use
    SAP's.
    """
    max_age: Duration = Field(default="26h", gt=timedelta(0), validate_default=True)
    """How long the grants count after they were last read. After that, users get nothing."""
    keep_log_for: Duration = Field(default="90d", gt=timedelta(0), validate_default=True)
    """How long the access log keeps an entry."""
    drill: tuple[DrillUser, ...] = ()
    """The test users of the scope drill. Without any, there is no drill."""
    drill_records: int = Field(default=1000, ge=1)
    """About how many records of each dataset one drill asks SAP about."""

    def table(self, name: str) -> str:
        """The entity set or view that holds one of SAP's four tables."""
        return self.tables.get(name, name)

    @property
    def outlives_schedule(self) -> bool:
        """Whether grants stay valid from each scheduled read until the next."""
        return self.max_age > longest_gap(self.cron)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.kind == "file":
            if self.file is None:
                raise ValueError('kind = "file" needs file, such as "grants.csv".')
            if self.system or self.service or self.hana_schema or self.tables:
                raise ValueError('system, service, schema and tables belong to kind = "abap".')
        elif self.file is not None:
            raise ValueError('file belongs to kind = "file". Remove it.')
        elif self.system is None or (self.service is None) == (self.hana_schema is None):
            raise ValueError('kind = "abap" needs system, and service (OData) or schema (HANA).')
        for name in self.tables:
            if name not in ABAP_TABLES:
                raise ValueError(f"tables: '{name}' is not read. {suggest(name, ABAP_TABLES)}")
        for user, count in Counter(entry.user.upper() for entry in self.drill).items():
            if count > 1:
                raise ValueError(f"drill names the user {user} {count} times. Keep one.")
        return self
