"""Training batches: windows of cached frames on canvases, or the output of a stock pipeline."""
