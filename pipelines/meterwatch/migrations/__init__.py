"""All that exists only to open a workspace of an older format."""
