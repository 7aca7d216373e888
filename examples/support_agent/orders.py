"""A fresh database for each replay. Without it, only the first could issue its refund."""

import sqlite3
from contextlib import closing
from pathlib import Path

ORDERS = [("A-1", "kettle", 12, "paid"), ("A-2", "lamp", 45, "paid"), ("A-3", "mug", 3, "paid")]


def create(path: Path) -> Path:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE orders (id, item, days_old, status)")
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", ORDERS)
    return path


def set_up(episode):
    # The folder is deleted after the episode, however that ends, so no tear-down is needed.
    return {"database": create(episode.folder / "shop.db")}
