"""Files, and what their cells mean. Cells are read as text and typed here, as libraries misread them silently."""
