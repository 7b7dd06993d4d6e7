"""A message's Markdown, parsed once and written out in each service's own format."""
