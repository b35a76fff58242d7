"""What one session leaves for the next on the same repository."""
