"""SpiderMonkey, as in Firefox and in programs that embed it.

Paths in these modules are under Firefox's js/src.
"""
