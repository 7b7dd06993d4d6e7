"""Where the marks of a chart go. Pure: the templates turn them into SVG."""
