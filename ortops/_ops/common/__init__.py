"""What the ops of several families share."""
