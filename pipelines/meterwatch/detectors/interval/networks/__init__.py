"""The torch modules of the interval models. Only training imports them."""
