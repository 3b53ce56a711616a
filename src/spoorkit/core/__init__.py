"""The nouns that every workflow shares. Nothing here does I/O."""
