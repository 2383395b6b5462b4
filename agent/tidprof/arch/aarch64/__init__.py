"""arm64, with the AAPCS64."""
