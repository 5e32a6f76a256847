"""The HTTP port: the JSON routes, the WebSocket and the page."""
