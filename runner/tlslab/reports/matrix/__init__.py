"""A grid's rules, as they follow from its runs, and as the terminal, Markdown and the page show them."""
