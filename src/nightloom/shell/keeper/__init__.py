"""The small process that enters a sandbox once, starts commands in it, and ends them all.

It runs with the standard library alone. `client` is the harness's end.
"""
