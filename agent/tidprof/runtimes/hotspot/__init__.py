"""HotSpot, the JVM of OpenJDK."""
