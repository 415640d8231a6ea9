"""The model file: its archive, the tags of stored classes, and upgrades of older formats."""
