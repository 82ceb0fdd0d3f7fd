"""Model versions, referrals, the chain of digests, and snapshots that are written a part at a time.

`desk/migrations/contents.py` then fills the new columns, in the same transaction.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    # The new name also stops a process of the earlier release that still has the desk open.
    op.execute("ALTER TABLE head RENAME COLUMN table_options TO settings")
    added: dict[str, dict[str, Any]] = {
        "head": {"digest": sa.Text, "counts": sa.Text, "erased": sa.BigInteger, "trainer_until": sa.Double},
        "entries": {"digest": sa.Text},
        "decisions": {"version": sa.BigInteger, "referred": sa.Boolean, "salt": sa.Text, "digest": sa.Text},
    }
    for table, columns in added.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_index("ix_decisions_referred", "decisions", ["referred"])
    op.create_table(
        "versions",
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("entry", sa.BigInteger, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("model", sa.LargeBinary, nullable=False),
    )
    op.drop_table("snapshot")
    op.create_table(
        "snapshot",
        sa.Column("entry", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
