"""Sessions in words: what the terminal, pull requests and pages all say."""
