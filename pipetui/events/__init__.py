"""The versioned records that ranks write and everything else reads."""
