"""Prefect's migrations, run only when its version has changed."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import prefect
from prefect.server.database import provide_database_interface


async def migrate(path: Path) -> None:
    version = zlib.crc32(prefect.__version__.encode()) >> 1
    with closing(sqlite3.connect(path)) as database:
        if database.execute("PRAGMA user_version").fetchone() != (version,):
            await provide_database_interface().create_db()
            database.execute(f"PRAGMA user_version = {version}")
