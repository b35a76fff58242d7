"""oh-my-pi's config.yml and models.yml, read for the settings that Nightloom shares."""
