"""oh-my-pi's config.yml and models.yml, translated whenever any settings file is read.

The `import` command, in `nightloom.importing`, builds on this and knows no spelling itself.
"""
