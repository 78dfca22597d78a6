"""Making a model from good images, and a new model from a lesson."""
