"""The mathematics: functions on arrays, with no files and no printing."""
