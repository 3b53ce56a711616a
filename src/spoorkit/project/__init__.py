"""The project store: records, reviews, location privacy and ecology."""
