"""Starting Spark, and running Python steps on it. Nothing here knows of artists."""
