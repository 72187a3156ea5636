"""Images and their objects: readers, writers, tiling, augmentation and generated scenes."""
