"""One module for each track file format, with `read(source)` and, for some, `write`.

Readers raise `InputError` with the cause alone; `mien.io.track_files` adds the file's name.
"""
