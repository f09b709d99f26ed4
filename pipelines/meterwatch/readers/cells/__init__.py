"""What a header, a number or a stamp says, however it is spelled."""
