"""Gets the SQLite file ready, without the seconds that Prefect's migrations take from nothing."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import prefect
from prefect.server.database import provide_database_interface

SCHEMA = Path(__file__).with_name("schema.sql")
# For all connections together. Prefect lets each of them cache 80 MB.
CACHE_BYTES = 8 * 2**20


async def prepare_database(path: Path) -> None:
    """Migrations run once for each version of Prefect."""
    version = zlib.crc32(prefect.__version__.encode()) >> 1
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA soft_heap_limit = {CACHE_BYTES}")
        if database.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            database.executescript(SCHEMA.read_text())
        if database.execute("PRAGMA user_version").fetchone() != (version,):
            await provide_database_interface().create_db()
            database.execute(f"PRAGMA user_version = {version}")
