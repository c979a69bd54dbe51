"""What to change in a Megatron job that exists."""
