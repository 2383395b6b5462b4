"""The HTML that the service adds to the viewer's: its status, its errors and its links."""
