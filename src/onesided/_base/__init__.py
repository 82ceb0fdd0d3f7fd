"""What every layer needs: errors, array types, and the encoding of stored values."""
