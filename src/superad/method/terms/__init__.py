"""The scoring terms. `interface` says what a term is, and each other file holds one."""
