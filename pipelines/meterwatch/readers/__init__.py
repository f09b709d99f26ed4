"""Files as utilities export them, read into `Readings` and `Tables`.

formats/   files and archives -> sheets of cells; NEM12 and Green Button
layouts/   a sheet's header -> which table it is, and where its ids, stamps and values are
cells/     headers, numbers and stamps, however they are spelled
finish.py  loose rows -> one clean series per channel, with `data.series`

format_file.py and shipped_formats/ state what a source's headers and words mean.
"""

from meterwatch.readers.options import ReadOptions

__all__ = ["ReadOptions"]
