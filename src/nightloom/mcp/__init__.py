"""Tools from MCP servers. All modules here but `repository` import the SDK, which is an extra."""
