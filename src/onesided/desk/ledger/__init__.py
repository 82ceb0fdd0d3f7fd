"""What a desk stores, and how: the database, its tables, the entries with their readable rows, and the digests."""
