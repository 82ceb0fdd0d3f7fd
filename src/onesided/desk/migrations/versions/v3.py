"""No table changes, but entries and models have new fields. The new number makes earlier releases refuse the desk."""

revision = "3"
down_revision = "2"


def upgrade() -> None:
    pass
