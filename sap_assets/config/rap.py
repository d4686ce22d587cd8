"""The [rap] table: the queue that the agent reads, and the actions it may propose."""

from datetime import timedelta

from pydantic import Field

from sap_assets.config.base import Cron, Duration, Table, Timezone
from sap_assets.config.systems import ServiceRoot


class RapSettings(Table):
    """The agent that reads a queue of records from a RAP service, and proposes actions."""

    system: str
    """The name of the system. It should sign in as a user who may only read."""
    service: ServiceRoot
    """The path of the OData V4 service."""
    entity_set: str
    """The entity set that holds the queue."""
    filter: str | None = None
    """A `$filter` that says which records are in the queue. For a draft-enabled service, include
    `IsActiveEntity eq true`.
    """
    fields: tuple[str, ...] = Field(min_length=1)
    """The fields that the policy, the model and the approver see, besides the key."""
    actions: tuple[str, ...] = Field(min_length=1)
    """The bound actions that may be proposed."""
    policy: str
    """The function that decides what may be proposed for a record: the built-in `credit_release`,
    or your own as `"package.module:name"`.
    """
    model: str | None = Field(default=None, min_length=1)
    """The name of a language model in SAP AI Core, which then chooses within the policy. Without
    it, the policy's first choice is proposed.
    """
    max_steps: int = Field(default=60, ge=1)
    """The most tool calls that the agent may make for one batch of 20 records."""
    cron: Cron = "0 3 * * *"
    """When the schedule runs the agent. The default is 03:00 every night."""
    timezone: Timezone = "UTC"
    """The time zone of `cron`."""
    expire_after: Duration = timedelta(days=7)
    """How long a proposal waits for a decision. One that was declined or refused is not proposed
    again for as long, unless its record changes.
    """
    inbox_idle_timeout: Duration = Field(default="15m", gt=timedelta(0), validate_default=True)
    """How long the approval inbox keeps the SAP password of an approver who does nothing."""
