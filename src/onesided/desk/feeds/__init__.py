"""A desk fed from files: a history, the day's applications, and the month's export of the loan book."""
