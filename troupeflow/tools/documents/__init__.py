"""Reading documents, and cutting them into passages, sentences and terms."""
