"""Format 1 of the model file, as docs/files.md sets it out.

Its keys and tensor names are spelled out here, so that renaming a class or a field changes no file.
"""
