"""A session as it is stored: entries, the log that holds them, and views of that log."""
