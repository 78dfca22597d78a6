"""Results for people: HTML, plain text and CSV."""
