"""Sessions and runs, written up for people: Markdown, charts and the HTML page."""
