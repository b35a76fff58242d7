"""Gets the SQLite file ready, without the seconds that Prefect's migrations take from nothing."""

import gc
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import prefect
from prefect.server.database import provide_database_interface
from sqlalchemy import event
from sqlalchemy.engine.interfaces import DBAPIConnection

SCHEMA = Path(__file__).with_name("schema.sql")


async def prepare_database(path: Path) -> None:
    """Migrations run once for each version of Prefect."""
    engine = await provide_database_interface().engine()
    event.listen(engine.sync_engine, "connect", _limit_cache)
    version = zlib.crc32(prefect.__version__.encode()) >> 1
    with closing(sqlite3.connect(path)) as database:
        if database.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            database.executescript(SCHEMA.read_text())
        if database.execute("PRAGMA user_version").fetchone() != (version,):
            await provide_database_interface().create_db()
            database.execute(f"PRAGMA user_version = {version}")
            gc.collect()


def _limit_cache(connection: DBAPIConnection, _record: object) -> None:
    """One megabyte, where Prefect allows each of its connections eighty."""
    with closing(connection.cursor()) as cursor:
        cursor.execute("PRAGMA cache_size = -1024")
