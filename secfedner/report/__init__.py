"""What a person sees: the terminal, the HTML pages and the model card."""
