"""Tools that come from MCP servers. The SDK is imported only for an agent that uses one."""
