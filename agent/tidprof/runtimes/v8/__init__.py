"""V8, as in node.

Paths in comments are in V8's source, which node keeps in deps/v8.
"""
