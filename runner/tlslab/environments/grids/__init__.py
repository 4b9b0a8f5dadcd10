"""The environments of a grid: its values, and the packages of each cell, or why it cannot have them."""
