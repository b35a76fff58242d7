"""Settings: the schema that config.yml and job files share."""
