"""What the pictures are made of: boards, cells, text and style."""
