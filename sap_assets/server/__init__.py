"""`sap-assets serve`: one process that offers the index over HTTP and MCP, and as pages."""
