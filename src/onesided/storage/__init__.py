"""The archive format of saved policies and ledger entries, and the names under which values are stored."""
