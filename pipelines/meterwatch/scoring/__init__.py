"""From readings and champions to one inspection list."""
