"""The MCP server that `raftcast mcp` runs. Nothing else imports this package."""
