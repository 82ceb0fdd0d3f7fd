"""A digest of each entry's events and models, which `contents.py` then fills in, in the same transaction."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("entries", sa.Column("contents", sa.Text))
    op.create_index("ix_versions_entry", "versions", ["entry"])
