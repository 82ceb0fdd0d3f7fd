"""The ledger's schema over time, for Alembic."""
