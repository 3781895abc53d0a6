"""Start-up, stragglers, scale, a busy trainer and slow storage."""
