"""The words, figures, tables and charts that sum up each kind of result."""
