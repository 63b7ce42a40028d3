"""The analyst's job: a table with holes in, the same table filled out."""
