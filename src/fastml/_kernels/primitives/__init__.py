"""The building blocks that several algorithms share."""
