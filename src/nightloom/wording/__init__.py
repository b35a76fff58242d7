"""Sessions in words and safe Markdown, for the terminal, pull requests and reports alike."""
