"""Deciding: a policy's state and events, the engine, the guards, and the planner that joins them to training."""
