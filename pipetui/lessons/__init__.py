"""Lessons as data: their files, figures and checks, the puzzles, and what a learner has done."""
