"""The HTML pages that show a profile or a comparison, and their scripts and styles."""
