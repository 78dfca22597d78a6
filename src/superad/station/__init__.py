"""The inspection station: an HTTP API, a page, a history and a watched folder."""
