"""Results, maps and references."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "results",
        sa.Column("id", key, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("station", "verdict")),
        *(sa.Column(name, sa.Text) for name in ("part", "recipe", "version", "graph", "digest")),
        *(sa.Column(name, sa.Double) for name in ("score", "threshold")),
        sa.Column("regions", sa.JSON, nullable=False),
        sa.Column("failure", sa.JSON),
        sa.Column("latency_ms", sa.Double, nullable=False),
        sa.Column("references", key),
        *(sa.Column(name, sa.Text) for name in ("capture", "label")),
        sa.Column("capture_bytes", sa.BigInteger),
        sa.Column("retired", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_autoincrement=True,
    )
    named, kept = sa.text("part IS NOT NULL"), sa.text("capture IS NOT NULL")
    op.create_index("results_by_time", "results", ["time"])
    op.create_index("results_by_part", "results", ["part", "station", "id"], sqlite_where=named)
    op.create_index("results_named", "results", ["station", "id"], sqlite_where=named)
    op.create_index(
        "results_kept", "results", ["verdict", "id", "capture_bytes"], sqlite_where=kept
    )
    op.create_table(
        "maps",
        sa.Column(
            "result_id", key, sa.ForeignKey("results.id", ondelete="CASCADE"), primary_key=True
        ),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("height", "width", "stride")),
        sa.Column("calm", sa.Double, nullable=False),
        sa.Column("cells", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "references",
        sa.Column("id", key, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("recipe", "model")),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("dark", "white")),
        sqlite_autoincrement=True,
    )
    op.create_table("probes", sa.Column("filler", sa.LargeBinary))
