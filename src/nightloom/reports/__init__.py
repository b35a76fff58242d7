"""Whole documents about a session or a run: HTML pages, and the artifacts on the dashboard."""
