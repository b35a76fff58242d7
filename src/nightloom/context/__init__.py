"""What the model sees of a session, and how that is kept small."""
