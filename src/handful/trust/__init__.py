"""From scores to decisions: confidence, status, accuracy and warnings. Arrays in, arrays out."""
