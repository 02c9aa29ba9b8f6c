"""What the models of a research job are told, the search made for them, and the check of their claims."""
