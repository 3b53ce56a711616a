"""The API, by who may use it and for what."""
