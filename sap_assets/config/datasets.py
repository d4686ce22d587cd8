"""The [datasets] tables: what to read from which system, and when."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sap_assets.config.base import Cron, Duration, LocalPath, Table, Timezone
from sap_assets.config.systems import ServiceRoot


class DatasetSettings(Table):
    """One entity set or SELECT that is kept searchable: where to read it, and when."""

    system: str
    """The name of the system to read from."""
    recipe: str
    """The name of the recipe that turns rows into documents: one of yours, or the built-in
    `business_partner`, `product` or `sales_order`.
    """
    description: Annotated[str, Field(max_length=1000)] | None = None
    """What the records are, for people on the search page and for assistants. By default it names
    the entity set.
    """
    service: ServiceRoot | None = None
    """OData: the service's path, such as `/sap/opu/odata/sap/API_BUSINESS_PARTNER`. Set either this
    or `statement`.
    """
    filter: str | None = None
    """OData: a `$filter`, in the service's own syntax. Only rows that match it are read."""
    statement: str | None = None
    """HANA: one SELECT. Set either this or `service`."""
    parameters: tuple[bool | int | float | str | datetime | date, ...] = ()
    """HANA: a value for each `?` in the statement."""
    all_clients: bool = False
    """HANA: read the rows of every SAP client, whatever the system's `sap_client` says."""
    page_size: int = Field(default=1000, ge=1, le=20_000)
    """How many rows to ask for at a time. Lower it if SAP times out."""
    collection: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")] | None = None
    """The name of the Qdrant collection. By default, `sap_` and the dataset's name."""
    cron: Cron = "0 2 * * *"
    """When the schedule syncs the dataset. The default is 02:00 every night."""
    timezone: Timezone = "UTC"
    """The time zone of `cron`. It also decides on which day a timestamp falls, in conditions and
    counts.
    """
    poll_seconds: int = Field(default=60, ge=1)
    """How often the sensor looks for changes, which needs a delta link or a watermark. It is also
    the first wait after a failed run.
    """
    change_mode: Literal["auto", "full", "delta", "watermark", "odp"] = "auto"
    """How changes are found. With `"auto"`, a sync that you or the schedule start ends equal to
    SAP, unless you set `watermark_field`. `"full"` always reads every row. `"delta"`, `"watermark"`
    and `"odp"` read less, and can miss changes until the next full comparison.
    """
    watermark_field: str | None = None
    """A date or timestamp that SAP sets when a row changes. Between full comparisons, only recently
    changed rows are then read, so deletions show later.
    """
    watermark_overlap: Duration = timedelta(minutes=15)
    """How far each read goes back before the last watermark, to catch late commits."""
    reconcile_every: Duration | None = None
    """How often every row is compared with SAP, where syncs otherwise read only changes. By default
    20 hours, or 7 days for ODP.
    """
    stale_after: Duration | None = None
    """How old the last sync may be before the check `freshness` fails. By default, the longest gap
    between two runs of `cron`, plus 6 hours.
    """
    max_delete_share: float = Field(default=0.2, ge=0, le=1)
    """If more than this share of the records, and more than 20, go missing from SAP at once, none
    is deleted until you approve. The same holds for a read that finds no rows. 1 turns this off.
    """
    preview: bool = False
    """Show five documents in Dagster's UI, which has no login and keeps them for good. Leave it off
    for personal data.
    """
    open_to_all_users: bool = False
    """Let every user whom `[access]` knows see every record. Only for a recipe with no scope and no
    `authorization`.
    """
    cases: LocalPath | None = None
    """A CSV or TOML file of test queries, which the check `retrieval_quality` runs after each
    sync.
    """
    min_hit_rate: float = Field(default=0.8, ge=0, le=1)
    """That check warns if a smaller share of the cases has its answer in the first five hits."""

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
