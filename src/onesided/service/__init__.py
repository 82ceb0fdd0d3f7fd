"""A desk over HTTP. It needs the extra `serve`."""
