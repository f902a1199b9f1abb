"""Configs: finding and loading them, working out what follows from them, and refusing what would do nothing."""
