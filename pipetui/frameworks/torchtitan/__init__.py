"""torchtitan, which runs torch's schedules on whole layers, always under FSDP."""
