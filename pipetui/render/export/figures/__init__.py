"""Pictures for a paper, drawn with matplotlib. Import these modules only to export."""
