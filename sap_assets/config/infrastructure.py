"""The tables that all datasets share: [chunking], [vector], [state], [alerts] and [scale]."""

from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from sap_assets.config.base import Duration, LocalPath, Table, VariableName
from sap_assets.config.urls import HttpUrl, require_tls


class Chunking(Table):
    """How a long document is cut into chunks, the pieces that are embedded and searched."""

    max_characters: int = Field(default=1200, ge=50)
    """The most characters in a chunk, including the document's title. A chunk is cut smaller if the
    model cannot take that much.
    """
    overlap_characters: int = Field(default=120, ge=0)
    """About how many characters at the end of a chunk are repeated in the next. At most half of
    `max_characters`.
    """

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if self.overlap_characters * 2 > self.max_characters:
            raise ValueError("overlap_characters may be at most half of max_characters.")
        return self


class VectorSettings(Table):
    """The embedding model, and where the index is kept."""

    model: str = "all-MiniLM-L6-v2"
    """The embedding model: a built-in one, any fastembed text model, or a folder with an ONNX
    model. After a change, the next sync embeds everything again.
    """
    model_cache_path: LocalPath | None = None
    """The folder for downloaded models. By default, your user's cache folder."""
    url: HttpUrl | None = None
    """The address of a Qdrant server. Without it, the index is embedded, in `data_dir`."""
    api_key_env: VariableName | None = None
    """The variable with the Qdrant server's API key."""
    ca_file: LocalPath | None = None
    """A PEM file with a private certificate authority, trusted beside the public ones."""
    allow_http: bool = False
    """Accept a plain `http://` address for a server on another machine."""
    timeout_seconds: int = Field(default=60, ge=1)
    """How long to wait for each answer of the Qdrant server."""

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if self.url:
            require_tls(self.url, allow_http=self.allow_http)
        elif self.api_key_env:
            raise ValueError("api_key_env needs the url of a Qdrant server.")
        return self


class StateSettings(Table):
    """The state database, which holds the records, their vectors and each sync's progress."""

    url_env: VariableName | None = None
    """The variable with a PostgreSQL URL, which needs the `scale` extra. Without it, the database
    is SQLite, in `data_dir`. To change over, use `backup` and `restore`.
    """
    lock_timeout: Duration = Field(default="1h", validate_default=True)
    """How long a step waits for another run to finish the same step, before it fails."""


class Alerts(Table):
    """Where to report a failed run or check."""

    webhook_url_env: VariableName | None = None
    """The variable with the URL to which alerts are posted as JSON, such as a Slack webhook.
    Without it, none is sent.
    """
    ui_url: HttpUrl = "http://127.0.0.1:3000"
    """The address of Dagster's UI, for the links in alerts. If you leave it out, the address at
    which `sap-assets ui` last ran comes before this default.
    """


class Scale(Table):
    """Runs each step on a Celery worker, and splits a dataset's embedding into parts."""

    broker_url_env: VariableName
    """The variable with Redis's URL: `redis://…`, or `rediss://…?ssl_cert_reqs=required` for
    TLS.
    """
    embedding_parts: int = Field(default=4, ge=1, le=256)
    """How many steps share one dataset's embedding. Set at least as many as you have workers."""
    worker_timeout: Duration = Field(default="1m", ge=timedelta(seconds=5), validate_default=True)
    """How long a worker may be silent before another takes over its step."""
