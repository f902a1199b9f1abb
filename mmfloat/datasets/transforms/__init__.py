"""What happens to a training canvas once its windows are drawn. A config lists these in `dataset.pipeline`."""
