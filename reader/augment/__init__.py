"""The steps of `augment`, and the plan that they make.

A step draws its random numbers and adds operations to a `Plan`. `passes.py` folds a plan into the
few passes over one field's pixels that a back end then runs.
"""
