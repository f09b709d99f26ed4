"""Self-contained HTML pages: one layout, inline plots, nothing loaded from the network."""
