"""The tables as they are today. `migrations/` brings an older store up to them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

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
    Column("label", Text),
    # A later attempt at the part failed and could not be stored.
    Column("retired", Boolean, nullable=False, server_default=false()),
    Index("results_by_time", "time"),
    sqlite_autoincrement=True,  # never reuse the id of a deleted result
)
_named, _kept = results.c.part.is_not(None), results.c.capture.is_not(None)
Index("results_by_part", results.c.part, results.c.station, results.c.id, sqlite_where=_named)
Index("results_named", results.c.station, results.c.id, sqlite_where=_named)
Index("results_kept", results.c.verdict, results.c.id, results.c.capture_bytes, sqlite_where=_kept)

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

probes = Table("probes", metadata, Column("filler", LargeBinary))
