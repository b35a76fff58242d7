"""Importing oh-my-pi's settings and sessions."""
