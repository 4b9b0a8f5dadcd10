"""What the cautions read from a cure or from the user's source, and the wording that they share."""
