"""The camera-trap science: from boxes and class scores to answers."""
