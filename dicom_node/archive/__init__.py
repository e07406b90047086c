"""The objects that the node holds, and what it knows about them."""
