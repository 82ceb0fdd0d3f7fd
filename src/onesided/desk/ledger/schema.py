"""The ledger's tables, as the latest migration leaves them. docs/formats.md describes them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, MetaData, Table, Text

METADATA = MetaData()

HEAD = Table(
    "head",
    METADATA,
    Column("identity", Text, primary_key=True),
    Column("entry", BigInteger, nullable=False),
    Column("settings", Text, nullable=False),
    Column("digest", Text),
    Column("counts", Text),
    Column("erased", BigInteger),
    Column("trainer_until", Double),
    Column("unfinished", BigInteger),
)
ENTRIES = Table(
    "entries",
    METADATA,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("written_at", Double, nullable=False),
    Column("note", Text),
    Column("events", LargeBinary, nullable=False),
    Column("digest", Text),
    Column("contents", Text),
)
DECISIONS = Table(
    "decisions",
    METADATA,
    Column("entry", BigInteger, primary_key=True),
    Column("place", Integer, primary_key=True),
    Column("id", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("accept", Boolean, nullable=False),
    Column("p_good", Double),
    Column("p_accept", Double),
    Column("explored", Boolean, nullable=False),
    Column("settled_by", Text, nullable=False),
    Column("model", BigInteger, nullable=False),  # Always 0 in new rows. It stays, since old digests cover it.
    Column("reasons", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("cells", Text, nullable=False),
    Column("version", BigInteger),
    Column("referred", Boolean, index=True),
    Column("salt", Text),
    Column("digest", Text),
)
REPORTS = Table(
    "reports",
    METADATA,
    Column("entry", BigInteger, primary_key=True),
    Column("place", Integer, primary_key=True),
    Column("id", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("at", Double),
    Column("good", Boolean),
    Column("profit", Double),
)
VERSIONS = Table(
    "versions",
    METADATA,
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("entry", BigInteger, nullable=False, index=True),
    Column("summary", Text, nullable=False),
    Column("model", LargeBinary, nullable=False),
)
SNAPSHOT = Table(
    "snapshot",
    METADATA,
    Column("entry", BigInteger, primary_key=True, autoincrement=False),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
