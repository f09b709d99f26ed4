"""The console: pages rendered on the server, a module for each section."""
