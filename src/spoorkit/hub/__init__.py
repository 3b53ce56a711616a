"""The web app: a JSON API behind sign-in, and the static pages that use it."""
