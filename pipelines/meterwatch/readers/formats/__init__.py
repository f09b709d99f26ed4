"""From files and archives to sheets of cells, and the standards that need no layout."""
