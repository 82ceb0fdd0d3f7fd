"""The store of accepted cases, and the trainer that turns it into model versions."""
