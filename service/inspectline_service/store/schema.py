"""The tables as they are today. `migrations/` brings an older store up to them."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    false,
    types,
)


class Text(TypeDecorator[str]):
    """PostgreSQL refuses NUL in text, and a client's text must not be able to fail the store."""

    impl, cache_ok = types.Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


def _where(condition: ColumnElement[bool]) -> dict[str, Any]:
    return {"sqlite_where": condition, "postgresql_where": condition}


REVISIONS = ("0001", "0002", "0003", "0004", "0005")  # of `migrations/`, oldest first
metadata = MetaData()
_Id = BigInteger().with_variant(Integer, "sqlite")

results = Table(
    "results",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("time", Double, nullable=False),  # Unix seconds
    Column("station", Text, nullable=False),
    Column("part", Text),
    Column("recipe", Text),
    Column("version", Text),
    Column("verdict", Text, nullable=False),
    Column("score", Double),
    Column("threshold", Double),
    Column("regions", JSON, nullable=False),
    Column("failure", JSON(none_as_null=True)),
    Column("latency_ms", Double, nullable=False),
    Column("graph", Text),
    Column("references", _Id),
    Column("digest", Text),
    Column("capture", Text),
    Column("capture_bytes", BigInteger),
    Column("sampled", Double),  # for a pass whose capture was kept, the chance of that
    Column("label", Text),
    Column("note", Text),
    # It is not the outcome of the part's latest attempt, though no later row may say so.
    Column("retired", Boolean, nullable=False, server_default=false()),
    Column("lot", Text),
    Column("defect_class", Text),
    Column("region_count", Integer),
    Column("sent", JSON(none_as_null=True)),
    Column("boxes", JSON(none_as_null=True)),
    # Someone sought this part out to review it, so it is no random sample.
    Column("picked", Boolean, nullable=False, server_default=false()),
    Column("late", Boolean, nullable=False, server_default=false()),
    Column("belt", JSON(none_as_null=True)),
    Column("blind_columns", JSON(none_as_null=True)),
    sqlite_autoincrement=True,  # never reuse the id of a deleted result
)
# Each index costs every part a page to sync. These two hold all that a search filters on, so any
# mix of filters is at worst one pass over a narrow index.
_FILTERED = [results.c[name] for name in ("verdict", "recipe", "version", "time")]
Index("results_in_order", results.c.id, *_FILTERED)
Index("results_by_station", results.c.station, results.c.id, *_FILTERED)
NAMED, KEPT, REVIEWED = (results.c[name].is_not(None) for name in ("part", "capture", "label"))
Index("results_by_part", results.c.part, results.c.station, results.c.id, **_where(NAMED))
Index("results_kept", results.c.verdict, results.c.id, results.c.capture_bytes, **_where(KEPT))
Index("results_reviewed", results.c.id, *_FILTERED, results.c.label, **_where(REVIEWED))
_REFRESHED = results.c.references.is_not(None)
Index("results_by_references", results.c.references, **_where(_REFRESHED))
Index("results_by_lot", results.c.lot, results.c.id, **_where(results.c.lot.is_not(None)))
SOUND = KEPT & results.c.capture.like("%.npy")  # kept as samples, so it can be learnt from

maps = Table(
    "maps",
    metadata,
    Column("result_id", _Id, ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("height", Integer, nullable=False),  # of the capture
    Column("width", Integer, nullable=False),
    Column("stride", Integer, nullable=False),
    Column("calm", Double, nullable=False),
    Column("cells", LargeBinary, nullable=False),  # little-endian float32, row by row
)

references = Table(
    "references",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("time", Double, nullable=False),
    Column("recipe", Text, nullable=False),
    Column("model", Text, nullable=False),  # the checksum of the graph that they are for
    Column("dark", LargeBinary, nullable=False),  # like `cells`
    Column("white", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

versions = Table(
    "versions",
    metadata,
    Column("recipe", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("document", LargeBinary, nullable=False),  # recipe.json; its files are objects
)

choices = Table(
    "choices",
    metadata,
    Column("recipe", Text, primary_key=True),
    Column("source", Text, nullable=False),  # the version that last came from a folder
    Column("serving", Text, nullable=False),
    Column("active", Boolean, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("time", Double, nullable=False),
    Column("recipe", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("previous", Text),
    Column("version", Text, nullable=False),
    Column("threshold", Double, nullable=False),
    Column("station", Text),  # if the entry is of a station's selection, and not of a version
    sqlite_autoincrement=True,
)

drift = Table(
    "drift",
    metadata,
    Column("recipe", Text, primary_key=True),
    Column("station", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("report", Text, nullable=False),  # JSON
)

marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)

products = Table(
    "products",
    metadata,
    Column("recipe", Text, primary_key=True),
    Column("collecting", Boolean, nullable=False, server_default=false()),
    Column("shape", JSON(none_as_null=True)),  # of raw captures, until a recipe knows it
    Column("candidate", Text),  # the version in shadow
    Column("region", JSON(none_as_null=True)),  # of interest
    Column("dark", LargeBinary),  # `.npy` lines, for the first training
    Column("white", LargeBinary),
)

trainings = Table(
    "trainings",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("recipe", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("touched", Double, nullable=False),  # when its worker last spoke
    Column("progress", Double, nullable=False),
    Column("plan", JSON, nullable=False),
    Column("notes", JSON, nullable=False),
    Column("doubted", JSON, nullable=False),  # pairs of a result's id and its label then
    Column("tries", Integer, nullable=False),
    Column("worker", Text),
    Column("stage", Text),
    Column("version", Text),
    Column("detail", Text),
    sqlite_autoincrement=True,
)

shadows = Table(
    "shadows",
    metadata,
    Column("result_id", _Id, ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("recipe", Text, nullable=False),
    Column("candidate", Text, nullable=False),
    Column("served", Text, nullable=False),  # empty while no version is
    Column("verdict", Text, nullable=False),  # the candidate's, as are the regions
    Column("served_verdict", Text),
    Column("regions", JSON, nullable=False),
    Column("unseen", Boolean, nullable=False),  # neither version was trained on it
)
_PAIR = ("recipe", "candidate", "served", "served_verdict", "verdict", "result_id")
Index("shadows_by_pair", *(shadows.c[name] for name in _PAIR))

sign_outs = Table(
    "sign_outs",
    metadata,
    Column("session", Text, primary_key=True),
    Column("expiry", Double, nullable=False),
)

receipts = Table(
    "receipts",
    metadata,
    Column("result_id", _Id, ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("file", Text, primary_key=True),  # a watched file that has this result
)
Index("receipts_by_file", receipts.c.file)

cursors = Table(
    "cursors",
    metadata,
    Column("receiver", Text, primary_key=True),
    Column("sender", Text, nullable=False),
    Column("last_id", BigInteger, nullable=False),
    Column("missed", BigInteger, nullable=False),  # dropped unsent, and not yet reported
    Column("holder", Text),  # the replica that sends
    Column("held_until", Double, nullable=False),
)

selections = Table(
    "selections",
    metadata,
    Column("station", Text, primary_key=True),
    Column("recipe", Text, nullable=False),
    Column("time", Double, nullable=False),
)

probes = Table("probes", metadata, Column("filler", LargeBinary))
