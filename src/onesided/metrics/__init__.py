"""Pure functions over tables and books. A book is a frame with a row per decision."""
