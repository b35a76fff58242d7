"""Prefect tasks: each calls the core, appends to the log and tells the dashboard."""
