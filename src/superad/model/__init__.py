"""The recipe, what was learned with it, and the file that holds both."""
