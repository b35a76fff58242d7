"""What becomes of a session's work on a forge: a pull request, or a fix on somebody's."""
