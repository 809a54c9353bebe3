"""Draws matplotlib figures from the documents that the program makes, which are already thinned.

`timeline`, `ranks` and `overlay` each have a `draw(documents, style)`. None uses pyplot.
`viewer` draws for floodline.viz, and `screen` hands its figures to pyplot.
"""
