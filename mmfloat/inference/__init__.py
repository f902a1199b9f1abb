"""Model files, and running the models in them."""
