"""mmfloat's hooks. Each reads the run's state, and none needs another."""
