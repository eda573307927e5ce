"""Stored data of earlier releases is upgraded here, as it is opened.

There is one function for each step of each format. No other module knows of an earlier release.
"""
