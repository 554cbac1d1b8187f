"""Files in and out. `read_table` is the one way in.

`delimited` and `workbooks` make a `grid` of a file's cells. In it, `header` finds the names and
`layout` the rows of data, less `summaries`. Then `values` decides what each column holds, given the
file's `spelling` of numbers. Formats that carry their own types go through `typed`. Either way,
`codes` looks for undeclared missing codes.
"""

from unobserved.tables.reading import Reading, read, read_table
from unobserved.tables.writing import write_table

__all__ = ["Reading", "read", "read_table", "write_table"]
