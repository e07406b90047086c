"""The objects that the node writes: SR, SEG and contact sheet."""
