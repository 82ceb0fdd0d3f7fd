"""Models of P(good | case)."""
