"""Finding, reading, resizing and drawing images."""
