import tarfile

import pytest
import sqlalchemy as sa

from sap_assets.state.backup_file import copy_tables
from sap_assets.state.location import SQLITE_FILE, open_sqlite, remove_sqlite
from sap_assets.state.upgrade import VERSION_TABLE, migrate
from sap_assets_tests.formats.write import sample_file
from sap_assets_tests.support.servers import DATABASES, POSTGRESQL_TABLE


@pytest.fixture(params=DATABASES)
def engine(request, site):
    """The site's state database, reached without opening or upgrading it."""
    if request.param == "sqlite":
        url = sa.URL.create("sqlite", database=str(site.data_dir / SQLITE_FILE))
    else:
        url = sa.make_url(request.getfixturevalue("postgresql_url"))
        url = url.set(drivername="postgresql+psycopg")
    return sa.create_engine(url, poolclass=sa.NullPool)


@pytest.fixture
def unpack(site, engine):
    """Put a format's sample in the site's place. For PostgreSQL, its rows move there unchanged."""

    def unpack(version):
        with tarfile.open(sample_file(version)) as archive:
            archive.extractall(site.path.parent, filter="data")
        if engine.dialect.name == "postgresql":
            with open_sqlite(site.data_dir / SQLITE_FILE) as source, engine.begin() as target:
                migrate(target, version)
                (stored := sa.MetaData()).reflect(target, only=lambda t, _: t != VERSION_TABLE)
                copy_tables(source, target, stored.tables.values())
            remove_sqlite(site.data_dir)
            site.write(site.path.read_text(encoding="utf-8") + POSTGRESQL_TABLE)

    return unpack
