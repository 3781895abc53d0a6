"""The protocol, and the code that speaks it: channels, the token, frames and shared memory."""
