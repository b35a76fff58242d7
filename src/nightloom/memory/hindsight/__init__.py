"""Memory on a Hindsight server."""
