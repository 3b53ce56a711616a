"""The device agent: watch a folder, keep an outbox, deliver to the hub."""
