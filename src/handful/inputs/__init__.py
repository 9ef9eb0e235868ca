"""What users bring: folders, image files, labels and class names."""
