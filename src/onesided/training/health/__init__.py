"""Checks of the latest reports against the earlier ones. They read no model's estimates, so they hold for any model."""
