"""Sign-in to the server: who is asking, by a token, a key or a browser session."""
