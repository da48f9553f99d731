"""The web role: the HTTP API, the dashboard, and the MCP server that agents share."""
