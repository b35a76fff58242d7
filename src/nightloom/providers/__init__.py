"""Model APIs: a pure encoder and decoder for each, behind one HTTP function."""
