"""The tables are unchanged, but new entries are archives of version 2, which an earlier release must not meet."""

revision = "2"
down_revision = "1"


def upgrade() -> None:
    pass
