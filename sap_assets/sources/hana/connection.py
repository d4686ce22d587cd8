"""A read-only session on HANA, through SAP's driver."""

import logging
import math
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import stamina

from sap_assets.background import in_background
from sap_assets.config import HanaSystem, read_secret
from sap_assets.errors import ConfigError, SapAssetsError, SignInRefused, TransientError
from sap_assets.signin.tls import certificates_in
from sap_assets.sources.hana.failures import Stage, UnreadableValue, translate
from sap_assets.sources.hana.statement import Sql, without_literals
from sap_assets.sources.languages import ISO_BY_SAP_KEY, two_letter_code

RawRow: TypeAlias = tuple[Any, ...]
T = TypeVar("T")

# In characters or bytes. A longer LOB is never fetched whole, and its row is set aside.
MAX_LOB_SIZE = 1_000_000
# A page with LOBs ends early once it holds this much.
MAX_PAGE_LOB_SIZE = 16_000_000
LOB_TYPES = frozenset({25, 26, 27, 31, 32, 51, 53})
# Stands in for a LOB that is too long, or is not valid text.
UNREAD_LOB = object()

_MAX_CONNECT_SECONDS = 30
_MAX_CLOSE_SECONDS = 2
_trace = logging.getLogger("sap_assets.trace")


class ResultColumn(NamedTuple):
    name: str
    type_code: int
    length: int
    scale: int


class HanaClient:
    """Signs in on first use. Each statement gets a read-only transaction of its own."""

    def __init__(self, system: HanaSystem, *, secrets: Mapping[str, str]) -> None:
        self.system = system
        self._secrets = secrets
        # Never log or format it: its text holds the password.
        self._connection: Any = None
        self._cursor: Any = None
        self._refusal: SignInRefused | None = None
        self._in_use = threading.Lock()
        self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Does not wait for a call that hangs. The connection is closed when that call returns."""
        if self._has_ended:
            return
        self._has_ended = True

        def close_when_free() -> None:
            with self._in_use:
                self.close()

        wait([in_background(close_when_free)], timeout=_MAX_CLOSE_SECONDS)

    def close(self) -> None:
        connection, self._connection, self._cursor = self._connection, None, None
        if connection is not None:
            from hdbcli import dbapi

            with suppress(dbapi.Error):
                connection.close()

    def retry(self, action: Callable[[], T]) -> T:
        """Tries again, with backoff, while the failure is one that may pass."""
        retrying = stamina.retry(
            on=TransientError, attempts=self.system.attempts, timeout=None, wait_max=20
        )
        return retrying(action)()

    def check(self, text: str) -> None:
        """Has HANA compile a statement, without running it."""
        self.retry(lambda: self._call(self._prepare, text))

    def describe(self, sql: Sql) -> list[ResultColumn]:
        """Return the result's columns. The driver only knows them once the statement has run."""
        description = self.retry(lambda: self._call(self._execute, sql).description)
        return [ResultColumn(d[0], d[1], d[4] or 0, d[5] or 0) for d in description]

    def rows(self, sql: Sql) -> list[RawRow]:
        """Fetch the whole of a small result, with retries."""
        return self.retry(lambda: [row for page in self.pages(sql, 1000) for row in page])

    def pages(
        self, sql: Sql, size: int, *, row_by_row: bool = False
    ) -> Generator[list[RawRow], None, None]:
        """Yield the result in pages from one snapshot, with no retry.

        With `row_by_row`, a row that cannot be decoded comes as ().
        """
        cursor = self._call(self._execute, sql)
        lobs = [at for at, column in enumerate(cursor.description) if column[1] in LOB_TYPES]
        if not lobs:
            # The driver then fetches exactly the next page while we work on this one.
            cursor.setfetchsize(size)
        count = 0
        while True:
            if self._cursor is not cursor:
                raise TransientError("Another statement interrupted a read from HANA. Run again.")
            if lobs or row_by_row:
                page = self._call(self._fetch_singly, cursor, size, lobs)
            else:
                page = self._call(self._fetch, cursor, size)
            if not page:
                break
            count += len(page)
            yield page
        _trace.debug("HANA: %d rows", count)
        with self._translating_errors("fetch"):
            # An open snapshot keeps HANA from discarding old row versions.
            self._call(self._end_transaction)

    def _call(self, action: Callable[..., T], *arguments: object) -> T:
        """Uses the driver on another thread: Python handles no signal while it is in the driver."""

        def run() -> T:
            with self._in_use:
                return action(*arguments)

        if self._has_ended:
            raise SapAssetsError("The read from HANA was stopped.")
        return in_background(run).result()

    def _fetch(self, cursor: Any, size: int) -> list[RawRow]:
        with self._translating_errors("fetch"):
            return [row.column_values for row in cursor.fetchmany(size)]

    def _fetch_singly(self, cursor: Any, size: int, lobs: list[int]) -> list[RawRow]:
        """Fetch a page one row at a time, reading its LOBs up to the size limits."""
        page: list[RawRow] = []
        room = MAX_PAGE_LOB_SIZE
        while len(page) < size and room > 0:
            try:
                with self._translating_errors("fetch"):
                    if (row := cursor.fetchone(True)) is None:
                        break
                    values = list(row)
                    for at in lobs:
                        values[at], length = _read_lob(values[at])
                        room -= length
            except UnreadableValue:
                values = []
            page.append(tuple(values))
        return page

    def _execute(self, sql: Sql) -> Any:
        cursor = self._prepare(sql.text)
        with self._translating_errors("execute"):
            cursor.executeprepared(sql.parameters)
        return cursor

    def _prepare(self, text: str) -> Any:
        """Prepare a statement in a new read-only transaction, and return its cursor."""
        if self._connection is None:
            self._connect()
        _trace.debug("HANA: %s", without_literals(text))
        with self._translating_errors("prepare"):
            self._end_transaction()
            with closing(self._connection.cursor()) as setup:
                setup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                setup.execute("SET TRANSACTION READ ONLY")
            self._cursor = self._connection.cursor()
            self._cursor.setquerytimeout(math.ceil(self.system.timeout_seconds))
            self._cursor.prepare(text)
        return self._cursor

    def _end_transaction(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor is not None:
            cursor.close()
            self._connection.rollback()

    def _connect(self) -> None:
        from hdbcli import dbapi

        if self._refusal:
            # A few more tries would lock the user.
            raise self._refusal
        settings, variables = self._settings(), _session_variables(self.system)
        _trace.debug("HANA: signing in to %s", self.system.location)
        with self._translating_errors("connect"):
            self._connection = connection = dbapi.connect(**settings)
            connection.setautocommit(False)
            with closing(connection.cursor()) as clock:
                clock.execute("SELECT CURRENT_TIMESTAMP FROM DUMMY")
                variables["SAP_SYSTEM_DATE"] = f"{clock.fetchone()[0]:%Y%m%d}"
            connection.rollback()
            for name, value in variables.items():
                connection.setclientinfo(name, value)

    def _settings(self) -> dict[str, object]:
        """Build the arguments for the driver's `connect`."""
        system = self.system
        password = read_secret(system.password_env, "the HANA password", self._secrets)
        optional = {
            # As text, because on Windows the driver takes a path for the name of a system store.
            "sslTrustStore": system.ca_file and certificates_in(system.ca_file),
            "sslHostNameInCertificate": system.certificate_hostname,
            "databaseName": system.database,
        }
        return {
            "address": system.address,
            "port": system.port,
            "user": read_secret(system.username_env, "the HANA user", self._secrets).strip(),
            # A secret that was read from a file often ends in a line break, and no real one does.
            "password": password.strip("\r\n"),
            "encrypt": True,
            "sslValidateCertificate": True,
            # The driver's own reconnect would go on in a session without our transaction.
            "reconnect": False,
            "connectTimeout": math.ceil(min(system.timeout_seconds, _MAX_CONNECT_SECONDS) * 1000),
            # A tenth longer than the statement's limit, so that HANA gets to say that it gave up.
            "communicationTimeout": math.ceil(system.timeout_seconds * 1100),
        } | {name: str(value) for name, value in optional.items() if value}

    @contextmanager
    def _translating_errors(self, stage: Stage) -> Iterator[None]:
        """Turn the driver's errors into ours, closing a connection that is of no more use."""
        from hdbcli import dbapi

        try:
            yield
        except dbapi.Error as error:
            _trace.debug("HANA: error %s", error.errorcode)
            failure = translate(error.errorcode, error.errortext, stage, self.system)
            if isinstance(failure, SignInRefused):
                self._refusal = failure
            if not isinstance(failure, UnreadableValue):
                self.close()
            raise failure from None


def _session_variables(system: HanaSystem) -> dict[str, str]:
    """What an ABAP server would set, and CDS views read as $session."""
    language = system.sap_language or "EN"
    keys = {code: key for key, code in ISO_BY_SAP_KEY.items()}
    key = keys.get(two_letter_code(language), language)
    if len(key) != 1:
        raise ConfigError(
            f"sap_language '{language}' is not known. Give its one-character key from table T002."
        )
    clients = ("CLIENT", "CDS_CLIENT") if system.sap_client else ()
    return {"LOCALE_SAP": key} | dict.fromkeys(clients, system.sap_client or "")


def _read_lob(lob: Any) -> tuple[object, int]:
    """Read a LOB, and return it with its length. It is UNREAD_LOB if too long or invalid."""
    if lob is None:
        return None, 0
    try:
        content = lob.read(MAX_LOB_SIZE + 1) or ""
    except UnicodeDecodeError:
        return UNREAD_LOB, 0
    # The driver counts UTF-16 units, so a full read can be fewer characters than were asked for.
    units = len(content.encode("utf-16-le")) // 2 if isinstance(content, str) else len(content)
    return (UNREAD_LOB, 0) if units > MAX_LOB_SIZE else (content, units)
