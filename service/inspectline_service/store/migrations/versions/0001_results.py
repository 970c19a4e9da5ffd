"""Results with their maps, and what the servers share about recipes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None
_KEY = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _index(name: str, columns: list[str], present: str | None = None) -> None:
    where = sa.text(f"{present} IS NOT NULL") if present else None
    op.create_index(name, "results", columns, sqlite_where=where, postgresql_where=where)


def upgrade() -> None:
    op.create_table(
        "results",
        sa.Column("id", _KEY, primary_key=True),
        *_required(sa.Double, "time", "latency_ms"),
        *_required(sa.Text, "station", "verdict"),
        *_optional(sa.Text, "part", "recipe", "version", "graph", "digest"),
        *_optional(sa.Double, "score", "threshold", "sampled"),
        *_required(sa.JSON, "regions"),
        sa.Column("failure", sa.JSON),
        sa.Column("references", _KEY),
        *_optional(sa.Text, "capture", "label", "note"),
        sa.Column("capture_bytes", sa.BigInteger),
        sa.Column("retired", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_autoincrement=True,
    )
    filtered = ["verdict", "recipe", "version", "time"]
    _index("results_in_order", ["id", *filtered])
    _index("results_by_station", ["station", "id", *filtered])
    _index("results_by_part", ["part", "station", "id"], "part")
    _index("results_kept", ["verdict", "id", "capture_bytes"], "capture")
    _index("results_reviewed", ["id", *filtered, "label"], "label")
    op.create_table(
        "maps",
        sa.Column(
            "result_id", _KEY, sa.ForeignKey("results.id", ondelete="CASCADE"), primary_key=True
        ),
        *_required(sa.Integer, "height", "width", "stride"),
        *_required(sa.Double, "calm"),
        *_required(sa.LargeBinary, "cells"),
    )
    op.create_table(
        "references",
        sa.Column("id", _KEY, primary_key=True),
        *_required(sa.Double, "time"),
        *_required(sa.Text, "recipe", "model"),
        *_required(sa.LargeBinary, "dark", "white"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "versions",
        *_required(sa.Text, "recipe", "version", "model"),
        *_required(sa.Double, "time"),
        *_required(sa.LargeBinary, "document"),
        sa.PrimaryKeyConstraint("recipe", "version"),
    )
    op.create_table(
        "choices",
        *_required(sa.Text, "recipe", "source", "serving"),
        sa.Column("previous", sa.Text),
        *_required(sa.Boolean, "active"),
        sa.PrimaryKeyConstraint("recipe"),
    )
    op.create_table(
        "audit",
        sa.Column("id", _KEY, primary_key=True),
        *_required(sa.Double, "time", "threshold"),
        *_required(sa.Text, "recipe", "action", "actor", "reason", "version"),
        sa.Column("previous", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "drift",
        *_required(sa.Text, "recipe", "station", "model", "report"),
        sa.PrimaryKeyConstraint("recipe", "station"),
    )
    op.create_table("probes", sa.Column("filler", sa.LargeBinary))
