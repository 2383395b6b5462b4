"""Register and frame conventions, one module per architecture."""
