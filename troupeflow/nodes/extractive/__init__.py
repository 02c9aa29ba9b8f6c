"""Research with no model: reports made of quotations."""
