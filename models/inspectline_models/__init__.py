"""What training and serving share: captures, recipes, scoring and the verdict rule."""
