"""One grammar of dates, for the date net, the shift and known values.

`tokens` cuts a text into a locale's words, `forms` reads single dates from them, `expressions`
joins those into ranges and lists, `doubts` weighs each in its sentence, and `shifting` rewrites it.
"""
