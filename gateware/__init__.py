"""Board-independent Amaranth components, and the lowering of a network onto them."""
