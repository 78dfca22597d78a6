"""The watched folder as a source of parts: notice changes, tell frames apart, and submit them."""
