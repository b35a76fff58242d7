"""Running commands: confined, with an allow-listed environment, and never for ever."""
