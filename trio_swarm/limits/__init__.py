"""What may start and when: places to work in, spend caps, usage limits, and requests' deadlines."""
