"""A small MCP client on Trio: stdio and Streamable HTTP."""
