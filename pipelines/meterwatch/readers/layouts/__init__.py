"""Which table a sheet holds, and where its meters, stamps and values are."""
