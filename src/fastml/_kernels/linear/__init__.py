"""What linear models share."""
