"""Execute notebooks with checked parameters, and publish them as a book or as single pages."""
