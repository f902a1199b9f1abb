"""Label formats, checks, the registered data set, augmentation and generated scenes."""
