"""The HTTP API, with a file for each subject. Each route is one call to the station."""
