"""The mathematics: pure functions on arrays, with no files and no printing."""
