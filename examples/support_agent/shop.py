"""The shop's MCP server. Each call says in its `_meta` which SQLite file it is about."""

import os
import sqlite3
from contextlib import closing

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("shop")


def query(context: Context, sql: str, *values: object) -> list[tuple]:
    path = context.request_context.meta["database"]
    if log := os.environ.get("SHOP_LOG"):
        with open(log, "a") as calls:
            print(path, sql, file=calls)
    with closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True)) as database, database:
        return database.execute(sql, values).fetchall()


@server.tool()
def find_order(order_id: str, context: Context) -> str:
    """What was ordered, and whether it has been refunded."""
    [(item, status)] = query(context, "SELECT item, status FROM orders WHERE id = ?", order_id)
    return f"{item}, {status}"


@server.tool()
def check_policy(order_id: str, context: Context) -> str:
    """Whether an order may still be refunded."""
    [(days,)] = query(context, "SELECT days_old FROM orders WHERE id = ?", order_id)
    return "refundable" if days <= 30 else "too old"


@server.tool()
def issue_refund(order_id: str, context: Context) -> str:
    """Pay an order back. This works once."""
    sql = "UPDATE orders SET status = 'refunded' WHERE id = ? AND status = 'paid' RETURNING id"
    return "refund issued" if query(context, sql, order_id) else "already refunded"


if __name__ == "__main__":
    server.run()
