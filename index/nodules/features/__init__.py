"""What a nodule looks like, as numbers. `names` lists them and `vector` computes them."""
