"""The measures of the papers, as functions of arrays."""
