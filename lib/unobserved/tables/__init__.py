"""Files in and out. `read_table` is the one way in.

A text file or a sheet goes through `layout`, which finds the table in it, and then `cells`, which
decides what each column holds. Formats that carry their own types go through `typed`.
"""

from unobserved.tables.reading import Reading, read, read_table
from unobserved.tables.writing import write_table

__all__ = ["Reading", "read", "read_table", "write_table"]
