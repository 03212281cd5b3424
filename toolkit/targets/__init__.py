"""The kinds of target, a file each: their scores, their decision and their search problem."""
