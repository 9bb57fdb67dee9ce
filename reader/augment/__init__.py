"""The steps of `augment`.

A step checks its arguments, says what it makes of a dataset's samples (`step.Outline`), and is
lowered into rows of a `Program`. The compiled planner draws those for each batch.
"""
