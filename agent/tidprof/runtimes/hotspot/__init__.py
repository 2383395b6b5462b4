"""HotSpot, the JVM of OpenJDK.

Paths in comments are in OpenJDK's src/hotspot.
"""
