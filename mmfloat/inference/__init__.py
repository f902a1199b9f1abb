"""Model files, and running the models in them. Only the modules that need torch import it."""
