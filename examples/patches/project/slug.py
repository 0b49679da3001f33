def slug(title: str) -> str:
    """The title as part of a URL."""
    return title.lower().replace(" ", "-")
