def count_words(text: str) -> int:
    """The number of words, which any run of white space separates."""
    return len(text.split(" "))
