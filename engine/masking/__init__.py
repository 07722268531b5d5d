"""Finding secrets in text, however they are spelled, and hiding them."""
