"""A digest of each entry's events and models, which `contents.py` then fills in, in the same transaction.

The head may name an entry whose rows are still being written, and the index of referrals leaves out other decisions.
"""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("entries", sa.Column("contents", sa.Text))
    op.add_column("head", sa.Column("unfinished", sa.BigInteger))
    op.create_index("ix_versions_entry", "versions", ["entry"])
    op.drop_index("ix_decisions_referred", "decisions")
    only_referred = sa.column("referred", sa.Boolean) == sa.true()
    op.create_index(
        "ix_decisions_referred", "decisions", ["referred"], sqlite_where=only_referred, postgresql_where=only_referred
    )
