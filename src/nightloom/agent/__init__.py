"""The agent: what each step of a session does, and which step is next."""
