"""The [datasets] tables: what to read from which system, and when."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sap_assets.config.base import Cron, Duration, LocalPath, Table, Timezone
from sap_assets.config.systems import ServiceRoot


class DatasetSettings(Table):
    system: str
    recipe: str
    description: Annotated[str, Field(max_length=1000)] | None = None
    service: ServiceRoot | None = None
    filter: str | None = None
    statement: str | None = None
    parameters: tuple[bool | int | float | str | datetime | date, ...] = ()
    all_clients: bool = False
    page_size: int = Field(default=1000, ge=1, le=20_000)
    collection: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")] | None = None
    cron: Cron = "0 2 * * *"
    timezone: Timezone = "UTC"
    poll_seconds: int = Field(default=60, ge=1)
    change_mode: Literal["auto", "full", "delta", "watermark", "odp"] = "auto"
    watermark_field: str | None = None
    watermark_overlap: Duration = timedelta(minutes=15)
    reconcile_every: Duration | None = None
    stale_after: Duration | None = None
    max_delete_share: float = Field(default=0.2, ge=0, le=1)
    preview: bool = False
    open_to_all_users: bool = False
    cases: LocalPath | None = None
    min_hit_rate: float = Field(default=0.8, ge=0, le=1)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.service is None) == (self.statement is None):
            raise ValueError("set either service (OData) or statement (HANA).")
        if self.statement is not None and self.filter is not None:
            raise ValueError("filter is for OData. Put the condition in the statement's WHERE.")
        if self.service is not None and self.parameters:
            raise ValueError("parameters belong to a HANA statement. Use filter for OData.")
        if self.statement is not None and self.change_mode in ("delta", "odp"):
            raise ValueError(f'change_mode = "{self.change_mode}" needs an OData service.')
        if self.service is not None and self.all_clients:
            raise ValueError("all_clients belongs to a HANA statement. Remove it.")
        if self.change_mode == "watermark" and not self.watermark_field:
            raise ValueError('change_mode = "watermark" needs watermark_field.')
        if self.watermark_field and self.change_mode not in ("auto", "watermark"):
            raise ValueError(
                f'watermark_field does not go with change_mode = "{self.change_mode}".'
            )
        return self
